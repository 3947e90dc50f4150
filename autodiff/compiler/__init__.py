"""From a function of Values to fast code: a tape, a plan, and an executable.

recording/   runs the function once and writes it on a `tape`; `outside` knows what else it reads
lowering/    gathers the tape's nodes into groups, differentiates them, and lays out a plan
backends/    spell the plan's steps, as Python on NumPy or as machine code

`compiled` is the entry point. Its `cache` holds a `traced` for each shape of the arguments, which
moves numbers between the `stores` and a `runner`. `call` makes the result a node of a larger graph.
"""
