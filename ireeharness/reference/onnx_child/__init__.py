"""Runs ONNX graphs node by node. It imports onnx and onnxruntime, so it is for children only."""
