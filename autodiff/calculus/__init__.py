"""Functions of functions: the transforms, and the two checks on them."""
