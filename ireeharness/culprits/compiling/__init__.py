"""Finds the pass and the op behind a failure of iree-compile itself."""
