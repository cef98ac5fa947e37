"""The checkpoint protocol of NeMo Gym."""
