"""Chooses the reference that can read a program."""

import mmap
import re
from pathlib import Path

from ireeharness.reference.base import ChildReference
from ireeharness.reference.onnx import OnnxReference
from ireeharness.reference.torch import TorchReference
from ireeharness.reference.xla import XlaReference
from ireeharness.workload.spec import is_module

# In text, outside a comment. Bytecode keeps each name whole, with a zero byte behind it.
_ONNX = rb"torch\.onnx_meta\.opset_version", rb'torch\.operator\s+"onnx\.'
_TORCH = (rb"!torch\.v?tensor",)
_COMMENT = re.compile(rb'(?:[^"/]|"(?:[^"\\]|\\.)*"|/(?!/))*+//')


def reference_for(program: Path) -> ChildReference:
    if is_module(program):
        return XlaReference()
    with program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        if _has(text, _ONNX):
            return OnnxReference()
        return TorchReference() if _has(text, _TORCH) else XlaReference()


def _has(text: mmap.mmap, patterns: tuple[bytes, ...]) -> bool:
    is_bytecode = text[:4] == b"ML\xefR"
    return any(
        is_bytecode or not _COMMENT.match(text[text.rfind(b"\n", 0, at.start()) + 1 : at.start()])
        for pattern in patterns
        for at in re.finditer(pattern, text)
    )
