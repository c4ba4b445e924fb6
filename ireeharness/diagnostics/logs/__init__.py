"""Reads the reports of sanitizers, debuggers and IREE itself out of any log."""
