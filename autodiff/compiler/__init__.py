"""From a function of Values to fast code, in stages.

trace      runs the function once, and writes what it did on a `tape`
groups     gathers the tape's nodes into array operations, and finds the matrix products
backward   adds the reverse sweep to the tape, from the catalogue's rules
layout     gives every group a place in memory, and lists the steps of a `plan`
back ends  spell the steps: `numpy_backend` as Python, `native` as machine code

`program` takes a trace through those stages. A deep, narrow graph skips the layout, and goes to
`python_backend`, or by way of `stretches` to `native`. The entry points are `compiled` and `mean`.
"""
