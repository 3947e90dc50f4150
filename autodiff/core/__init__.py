"""The textbook."""
