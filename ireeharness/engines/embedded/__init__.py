"""Runs workloads on the C API of an IREE runtime that the user has built."""
