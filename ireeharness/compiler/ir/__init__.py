"""Reads and rewrites the MLIR that the compiler prints."""
