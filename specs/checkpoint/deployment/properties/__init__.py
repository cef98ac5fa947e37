"""What a deployment promises, stated apart from the rows."""
