"""What a participant promises, stated apart from the rows."""
