"""A released path, which only re-exports from `checkers.checkpoint`."""
