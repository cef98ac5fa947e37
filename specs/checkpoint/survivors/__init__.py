"""Mutants that no property catches, each with its reason."""
