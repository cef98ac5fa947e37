"""Runs as data: recording them, telling them, and walking a spec by hand."""
