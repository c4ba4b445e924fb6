"""Experiments that narrow a failure down to an op or a pass."""
