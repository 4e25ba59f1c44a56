"""Holds kernels to what they were: in an earlier report, or at a git revision."""
