"""`cuda.core`: `Program`."""
