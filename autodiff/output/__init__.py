"""Writing for people: numbers and tables as text, and files whole or not at all."""
