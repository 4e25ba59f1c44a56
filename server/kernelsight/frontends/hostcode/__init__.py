"""What holds of Python host code on every path, as an edit of all of a kernel's launches needs.

The interpreter in `launches/` follows some runs of a program. An edit must also be right for those it did not follow.
"""
