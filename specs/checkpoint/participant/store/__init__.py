"""How a participant's write reaches the disk."""
