"""`capture`: runs a Python application, and writes what it asks of IREE as a workload file."""
