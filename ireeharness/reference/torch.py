"""PyTorch as a `Reference`, for MLIR of `torch.aten.*` ops."""

from ireeharness.reference.base import ChildReference


class TorchReference(ChildReference):
    name = "PyTorch"
    package = f"{__package__}.torch_child"
    libraries = ("torch",)
    extra = "torch"
