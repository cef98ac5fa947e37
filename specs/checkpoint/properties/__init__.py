"""What the checkpoint protocol promises, stated apart from the rows."""
