"""Small, well-known protocols: examples, and a check against published numbers."""
