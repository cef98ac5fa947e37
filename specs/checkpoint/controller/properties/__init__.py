"""What the controller promises, stated apart from the rows."""
