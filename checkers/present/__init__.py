"""Results, specs and traces, for a person to read."""
