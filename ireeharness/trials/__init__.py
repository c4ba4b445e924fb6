"""Runs a lane's trials, judges their results, counts them, and follows one failure."""
