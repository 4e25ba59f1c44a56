"""Times a fix against the original on the local GPU."""
