"""What NumPy's functions do on our numbers. It loads when NumPy first asks."""
