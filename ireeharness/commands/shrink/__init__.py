"""Cuts a failing workload down."""
