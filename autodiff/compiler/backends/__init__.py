"""From a plan to an executable: as Python, as NumPy calls or as machine code."""
