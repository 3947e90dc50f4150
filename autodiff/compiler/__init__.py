"""From a function of Values to fast code, in stages.

trace     runs the function once, and writes what it did on a `Tape`
groups    gathers the tape's nodes into array operations, and finds the matrix products
backward  adds the reverse sweep to the tape, from the catalogue's rules
plan      gives every group a place in memory, and lists the steps
back ends spell the steps: `numpy_backend` as Python, `native` as machine code
"""
