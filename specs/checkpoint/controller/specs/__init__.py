"""Each module's `spec` is the built-in spec `checkpoint.<module>`."""
