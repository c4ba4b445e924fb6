"""This machine: children and their limits, the cache, and the IREE releases installed into it."""
