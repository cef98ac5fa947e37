"""The controller, which takes every participant through a checkpoint. Begin with `table.py`."""
