"""Reads a file's flags from the text of its build scripts. None of them is run, and what is not plain is left out."""
