"""Gives frames their functions' names, from ELF and Mach-O symbol tables."""

import ctypes
import functools
import mmap
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ireeharness.diagnostics import symbol_tables
from ireeharness.results import Frame


def symbolize(frames: Iterable[Frame], machine: str) -> tuple[Frame, ...]:
    """Fills in `function` where a frame's module is a file here, and has a symbol for it.

    `machine` is `arm64` or `x86_64`, for a file that has code for both.
    """
    named = []
    for depth, frame in enumerate(frames):
        _, name = _function(frame, machine, returns=depth > 0) or (0, b"")
        named.append(frame.replace(function=_demangle(name)) if name else frame)
    return tuple(named)


def returns_into(address: Frame, instruction: Frame, machine: str) -> bool:
    """Whether a return address is known to lie in the same function as an instruction."""
    function = _function(instruction, machine, returns=False)
    same_file = function is not None and address.module == instruction.module
    return same_file and _function(address, machine, returns=True) == function


def _function(frame: Frame, machine: str, returns: bool) -> tuple[int, bytes] | None:
    """A return address lies just after its call, which may be the function's last instruction."""
    table = _table(frame.module, machine) if frame.module else None
    return table.function_at(frame.offset - returns) if table and frame.offset is not None else None


@functools.lru_cache(maxsize=32)
def _table(module: str, machine: str) -> symbol_tables.Table | None:
    with (
        suppress(OSError, ValueError),  # it is gone, or empty
        Path(module).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        tables = symbol_tables.read(data, symbol_tables.start_of(data, machine))
        return next(iter(tables or ()), None)
    return None


def _demangle(name: bytes) -> str:
    if name.startswith(b"_Z") and (library := _cxx_library()):
        demangle = library["__cxa_demangle"]
        demangle.restype = ctypes.c_void_p
        if address := demangle(name, None, None, None):
            name = ctypes.string_at(address)
            library.free(ctypes.c_void_p(address))
    return name.decode(errors="replace")


@functools.cache
def _cxx_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6")
    except OSError:
        return None
