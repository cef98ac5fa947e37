"""Holding a real controller against the CONTROLLER table, with the harness as its participants."""
