"""Proves limits on a kernel's integers, in terms of what its launch passes. Edits rest on these, never on estimates."""
