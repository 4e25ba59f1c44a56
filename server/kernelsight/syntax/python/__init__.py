"""Python text."""
