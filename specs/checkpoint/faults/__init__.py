"""Named mistakes in the rows, each of which some property must catch."""
