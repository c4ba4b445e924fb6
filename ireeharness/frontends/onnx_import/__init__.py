"""Imports a `.onnx` file as MLIR. All but `record` load onnx, and are for children only."""
