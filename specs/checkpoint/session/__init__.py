"""One rollout in an agent, with the model and the resources server that it depends on. Begin with `table.py`."""
