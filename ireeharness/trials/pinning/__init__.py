"""Finds the instruction at which holding a thread makes a fault come."""
