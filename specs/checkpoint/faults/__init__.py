"""A released path, which only re-exports. Each fault is in the folder of its lifecycle."""
