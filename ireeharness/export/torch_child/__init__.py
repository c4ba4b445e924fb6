"""Runs in a child: exports the user's PyTorch model, and runs it in eager PyTorch."""
