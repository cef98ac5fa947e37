"""All that the checkers know of the checkpoint protocol."""
