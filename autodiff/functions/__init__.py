"""Functions built on the core: of many numbers, choices, users' own, and over batches."""
