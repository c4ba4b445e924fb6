"""Finds where an outcome changes along a line of releases or sizes. Only `points` runs trials."""
