"""Stronger properties that the protocol does not have, each with a change that gives it."""
