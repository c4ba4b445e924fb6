"""The optional parts of the installation."""

from importlib.util import find_spec

from ireeharness.errors import CannotTest

_MODULES = {"onnx": ("onnx", "onnxruntime"), "torch": ("torch", "iree.turbine")}


class MissingExtra(CannotTest):
    pass


def is_installed(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require(extra: str, who: str) -> None:
    if not is_installed(extra):
        raise MissingExtra(
            f"{who} needs the `{extra}` extra",
            f"In ireeharness's folder, run `pip install '.[{extra}]'`.",
        )
