"""Runs the user's program with the recorder in it, and keeps what it notes."""
