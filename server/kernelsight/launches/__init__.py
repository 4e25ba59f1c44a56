"""What host code says: constants, dtypes, shapes, value ranges and launch sites."""
