"""Checks the files that a workload names."""

import codecs
import json
import mmap
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.host import cache, claims
from ireeharness.locations import with_home
from ireeharness.units import format_size
from ireeharness.workload import vmfb
from ireeharness.workload.options import PLACEHOLDER, substitute
from ireeharness.workload.spec import is_module

PROGRAM_SUFFIXES = (".mlir", ".mlirbc", ".vmfb", ".fb")
_PARAMETER_SUFFIXES = (".irpa", ".gguf", ".safetensors")

# Its name, bare or quoted, and then what shows that it needs no input from the user.
_PUBLIC_FUNCTION = (
    rb'[^/\n]{0,200}?\.func\s+(?:public\s+)?@(?:([\w$.-]+)|"([^"\\\n]+)")\s*'
    rb'\(\s*(\)|.{0,200}iree\.benchmark = "dispatch")?'
)

MAX_SOURCE_BYTES = 4 << 30
"""The compiler needs several times a source's size in memory. Larger weights are parameters."""


def existing(path: Path, what: str) -> Path:
    path = with_home(path)
    if not os.path.isfile(path):  # noqa: PTH113 - it also says no to a name that is too long
        cause = "is a folder" if os.path.isdir(path) else "does not exist"  # noqa: PTH112
        raise UsageError(f"The {what} {path} {cause}", "Check the path.")
    if not os.access(path, os.R_OK):
        raise UsageError(f"The {what} {path} cannot be read", "Check its permissions.")
    claims.read(path)
    return path


def read_text(path: Path) -> str:
    """A text file, in UTF-8 or, as some Windows tools write it, UTF-16."""
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: {error}", "Save it as UTF-8.") from error


def program(path: Path, params: Mapping[str, str]) -> Path:
    """The file to compile or load: `path`, or a copy with `${name}` filled in."""
    path = existing(path, "program")
    size = path.stat().st_size
    if path.suffix.lower() not in PROGRAM_SUFFIXES:
        raise UsageError(
            f"{path} is not a program", f"Name a {' or '.join(PROGRAM_SUFFIXES)} file."
        )
    if size == 0:
        raise UsageError(f"{path} is empty", "Check the command that wrote it.")
    if is_module(path):
        vmfb.read(path)
        return path
    if size > MAX_SOURCE_BYTES:
        raise UsageError(
            f"{path} has {format_size(size)}, and the limit is {format_size(MAX_SOURCE_BYTES)}",
            "Move its weights to a parameter file, or compile it yourself and give the .vmfb.",
        )
    if path.suffix.lower() == ".mlirbc":
        return path
    with path.open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    if not (wide or params):
        return path
    text = read_text(path)
    if not (wide or any(name in params for name in PLACEHOLDER.findall(text))):
        return path
    return cache.store("program", path.name, substitute(text, params).encode())


def public_functions(path: Path, printed: bool = False) -> dict[str, bool]:
    """Whether each needs inputs. A source is only skimmed, and bytecode shows none.

    In one that the compiler has `printed`, the indentation tells the kernels' functions apart.
    """
    if is_module(path):
        functions = vmfb.read(path).functions.items()
        return {
            name: len(f.arguments) > 2 * f.asynchronous + f.takes_batch for name, f in functions
        }
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        found = re.findall((rb"(?m)^  (?! )" if printed else rb"(?m)^") + _PUBLIC_FUNCTION, text)
    return {(bare or quoted).decode(errors="replace"): not closed for bare, quoted, closed in found}


def tests_among(functions: Iterable[str]) -> list[str]:
    """Without those that iree-check-module takes for the compiler's own."""
    return [name for name in functions if not name.startswith("__") and "$" not in name]


def parameters(scope: str, path: Path) -> tuple[str, Path]:
    path = existing(path, "parameter file")
    if path.suffix not in _PARAMETER_SUFFIXES:
        raise UsageError(
            f"{path} is not a parameter file", f"Name a {' or '.join(_PARAMETER_SUFFIXES)} file."
        )
    return scope, path.absolute()
