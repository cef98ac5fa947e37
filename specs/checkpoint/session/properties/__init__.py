"""What a session promises, stated apart from the rows."""
