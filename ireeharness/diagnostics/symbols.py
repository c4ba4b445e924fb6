"""Gives frames their functions' names, from ELF symbol tables."""

import ctypes
import functools
import mmap
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ireeharness.diagnostics import symbol_tables
from ireeharness.results import Frame


def symbolize(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    """Fills in `function` where a frame's module is a file here, and has a symbol for it."""
    named = []
    for depth, frame in enumerate(frames):
        table = _table(frame.module) if frame.module and not frame.function else None
        if table and frame.offset is not None:
            # Every frame but the first is a return address, which lies just after its call.
            name = table.function_at(frame.offset - (depth > 0))
            frame = frame.replace(function=_demangle(name) if name else None)
        named.append(frame)
    return tuple(named)


@functools.lru_cache(maxsize=32)
def _table(module: str) -> symbol_tables.Table | None:
    with (
        suppress(OSError, ValueError),  # it is gone, or empty
        Path(module).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return next(iter(symbol_tables.read(data) or ()), None)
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
        return ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
