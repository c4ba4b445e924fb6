"""Runs in a child: interprets MLIR in the torch dialect through PyTorch, one op at a time."""
