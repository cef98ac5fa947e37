"""The three lifecycles together, with crashes and recovery."""
