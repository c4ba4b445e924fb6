"""Gives frames their functions' names, from ELF symbol tables."""

import ctypes
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ireeharness.results.finding import Frame

_SYMBOL = np.dtype(
    {
        "names": ["name", "info", "other", "section", "value", "size"],
        "formats": ["<u4", "u1", "u1", "<u2", "<u8", "<u8"],
    }
)
_FUNCTION_TYPES = (2, 10)  # STT_FUNC, STT_GNU_IFUNC


@dataclass(frozen=True)
class _Table:
    functions: Any
    names: bytes
    base: int
    """The address that the file's first byte is linked at."""

    def name_at(self, offset: int) -> str | None:
        starts, address = self.functions["value"], offset + self.base
        inside = (starts <= address) & (address < starts + self.functions["size"])
        if not inside.any():
            return None
        start = int(self.functions["name"][inside.argmax()])
        return _demangle(self.names[start : self.names.index(0, start)])


def symbolize(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    """Fills in `function` where a frame's module is a file here, and has a symbol for it."""
    named = []
    for depth, frame in enumerate(frames):
        table = _table(frame.module) if frame.module and not frame.function else None
        if table and frame.offset is not None:
            # Every frame but the first is a return address, which lies just after its call.
            name = table.name_at(frame.offset - (depth > 0))
            frame = msgspec.structs.replace(frame, function=name)
        named.append(frame)
    return tuple(named)


@functools.lru_cache(maxsize=32)
def _table(module: str) -> _Table | None:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with Path(module).open("rb") as file:
            elf: Any = ELFFile(file)
            section = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
            if section is None or section["sh_entsize"] != _SYMBOL.itemsize:
                return None
            # The compiler has half a million symbols, too many to parse one by one.
            symbols = np.frombuffer(section.data(), _SYMBOL)
            base = min((s["p_vaddr"] for s in elf.iter_segments("PT_LOAD")), default=0)
            functions = symbols[np.isin(symbols["info"] & 0xF, _FUNCTION_TYPES)]
            return _Table(functions, section.stringtable.data(), base)
    except (OSError, ELFError):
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
