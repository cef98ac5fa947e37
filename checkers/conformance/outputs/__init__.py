"""Holding what code sends against what a table's rows send. It takes over when `make` has a parameter `send`."""
