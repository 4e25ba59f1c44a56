"""Running jobs: a few at a time, and each only once."""
