"""Holding an agent against the session table, with the harness as its model, its verifier and its controller."""
