"""All that is there for the sake of NumPy and other people's containers."""
