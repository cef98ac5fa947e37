"""One server's control plane. Begin with `table.py`."""
