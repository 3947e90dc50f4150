"""What the core needs that is not the textbook."""
