"""The textbook. Read it in this order:

operation  what an elementary operation is
catalogue  every operation, with its local partials
scalar     Python's operators, each of which names a row of the catalogue
value      recording a graph
sweeps     the chain rule, backwards and forwards
dual       forward mode with no graph

`backstage/` is not on that path. It makes these fast, and kind to NumPy and to slips.
"""
