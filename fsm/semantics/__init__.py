"""What a system means: the plain interpreter, and what it needs."""
