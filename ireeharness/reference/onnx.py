"""onnxruntime as a `Reference`, for ONNX models and for MLIR of `torch.operator "onnx.X"` ops."""

from ireeharness.reference.base import ChildReference


class OnnxReference(ChildReference):
    name = "onnxruntime"
    package = f"{__package__}.onnx_child"
    libraries = ("onnx", "onnxruntime")
    extra = "onnx"
