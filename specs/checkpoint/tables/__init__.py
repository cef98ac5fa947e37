"""Released paths, which only re-export. Each table is in the folder of its lifecycle."""
