"""Rows of data, read in place, and the passes over them."""
