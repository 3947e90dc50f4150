"""Functions of functions: the transforms, Taylor series, formulas, and the two checks."""
