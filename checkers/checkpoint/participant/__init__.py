"""Holding a control plane against the participant table: in process, over HTTP, and from logs."""
