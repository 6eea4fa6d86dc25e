"""Source text to syntax tree, with located errors."""
