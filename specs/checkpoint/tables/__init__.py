"""The lifecycles, one table each."""
