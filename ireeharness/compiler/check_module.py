"""The source of a `check` module, which gives a program's `check.expect_*` ops their effect.

The compiler makes each such op an optional import, which a runtime without that module passes over
in silence. Ours is VM bytecode, so every engine can load it, stock iree-run-module included.
`engines/failed_check.py` reads the status with which it ends a call.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ireeharness.workload import dtypes
from ireeharness.workload.vmfb import Module

NAME = "check"
FLAGS = ("--compile-mode=vm",)

FAILED, UNLIKE = "a check failed:", "the shapes or types differ"
FIELDS = ("count", "total", "first", "type", "actual", "expected", "atol", "rtol")
"""What follows `FAILED` for two tensors, each as `name=0x...`. The last four are raw bits."""

_NONE = -1


class _Format(NamedTuple):
    """A floating-point type of at most 32 bits."""

    name: str
    type: int
    sign: int
    """The mask of its sign bit."""
    shift: int
    """How many fewer bits its mantissa has than an f32's."""
    scale: int
    """The bits of the f32 that makes up for its exponent's bias."""
    last: int
    """The largest magnitude that is not a NaN."""
    infinity: int
    nan: int
    """A code that is a NaN, whatever its magnitude."""


# The sign, the mantissa's bits, the bias, and the last three fields of `_Format`.
_FORMATS = {
    "f32": (-(1 << 31), 23, 127, 0x7F800000, 0x7F800000, _NONE),
    "f16": (0x8000, 10, 15, 0x7C00, 0x7C00, _NONE),
    "bf16": (0x8000, 7, 127, 0x7F80, 0x7F80, _NONE),
    "f8E5M2": (0x80, 2, 15, 0x7C, 0x7C, _NONE),
    "f8E4M3FN": (0x80, 3, 7, 0x7E, _NONE, _NONE),
    "f8E5M2FNUZ": (0x80, 2, 16, 0x7F, _NONE, 0x80),
    "f8E4M3FNUZ": (0x80, 3, 8, 0x7F, _NONE, 0x80),
    "f8E8M0FNU": (0, 0, 127, 0xFE, _NONE, _NONE),
}


def is_needed(modules: Sequence[Module]) -> bool:
    return bool(_imports(modules)) and all(module.name != NAME for module in modules)


def source(modules: Sequence[Module]) -> str:
    """With the signatures that these modules import, which differ between releases."""
    import jinja2

    imports = _imports(modules)
    message, field_ends = FAILED, {}
    for name in FIELDS:
        message += f" {name}=0x{0:016x}"
        field_ends[name] = len(message)
    formats = [
        _Format(name, dtypes.to_hal(name), sign, 23 - mantissa, (254 - bias) << 23, *special)
        for name, (sign, mantissa, bias, *special) in _FORMATS.items()
    ]
    text = Path(__file__).with_suffix(".mlir.j2").read_text()
    template: jinja2.Template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        takes_tolerance=imports.get("expect_almost_eq", "").endswith("ff"),
        formats=formats,
        message=message,
        field_ends=field_ends,
        FAILED=FAILED,
        UNLIKE=UNLIKE,
    )


def _imports(modules: Sequence[Module]) -> dict[str, str]:
    """The arguments of each check that is imported."""
    every = (imported for module in modules for imported in module.imports)
    return {imported.name: imported.arguments for imported in every if imported.module == NAME}
