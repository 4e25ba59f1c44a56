"""Reads Python host code by abstract interpretation, so that none of it runs."""
