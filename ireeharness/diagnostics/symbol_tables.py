"""Reads the symbol table of an ELF or Mach-O image, wherever in a file that image starts.

The compiler has half a million symbols, too many to parse one by one, so they stay in arrays.
"""

import io
import mmap
import re
import struct
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

ELF = b"\x7fELF"
MACHO = b"\xcf\xfa\xed\xfe"

_ELF_SYMBOL = {
    32: [("name", "u4"), ("value", "u4"), ("size", "u4"), ("info", "u1"), ("", "V3")],
    64: [("name", "u4"), ("info", "u1"), ("", "V3"), ("value", "u8"), ("size", "u8")],
}
_STB_WEAK, _STT_FUNC, _STT_GNU_IFUNC = 2, 2, 10
_MACHO_SYMBOL = np.dtype(
    [("name", "<u4"), ("type", "u1"), ("", "V1"), ("flags", "<u2"), ("", "V8")]
)
_MACHO_HEADER_SIZE, _LC_SYMTAB, _N_STAB, _N_WEAK_REF_OR_DEF = 32, 2, 0xE0, 0xC0


@dataclass(frozen=True)
class Table:
    strings: bytes
    strong: Any
    """Where in `strings` the names start that the image defines or needs. A weak one is neither."""
    prefix: str = ""
    """What the format puts in front of a C name."""
    functions: Any = None
    """Of an ELF image, with `name`, `value` and `size`."""
    base: int = 0
    """The address that the image's first byte is linked at."""

    def among(self, names: Set[str]) -> set[str]:
        def starts(name: str) -> list[int]:  # it may be the tail of another name
            pattern = re.escape(f"{self.prefix}{name}\0".encode())
            return [match.start() for match in re.finditer(pattern, self.strings)]

        return {name for name in names if np.isin(starts(name), self.strong).any()}

    def function_at(self, offset: int) -> bytes | None:
        if self.functions is None:
            return None
        starts, address = self.functions["value"], offset + self.base
        inside = (starts <= address) & (address < starts + self.functions["size"])
        if not inside.any():
            return None
        return self.name_at(int(self.functions["name"][inside.argmax()]))

    def name_at(self, start: int) -> bytes:
        return self.strings[start : self.strings.index(0, start)]


def read(data: mmap.mmap, start: int = 0) -> list[Table] | None:
    """The image's tables, the fullest first. `None` if it is damaged, or is no image."""
    from elftools.common.exceptions import ELFError

    with suppress(ELFError, KeyError, struct.error, ValueError, OverflowError, AssertionError):
        return {ELF: _elf, MACHO: _macho}[data[start : start + 4]](data, start)
    return None


def _elf(data: mmap.mmap, start: int) -> list[Table]:
    from elftools.elf.elffile import ELFFile

    elf: Any = ELFFile(_Window(data, start))  # type: ignore[arg-type]
    layout = np.dtype(_ELF_SYMBOL[elf.elfclass]).newbyteorder("<" if elf.little_endian else ">")
    base = min((segment["p_vaddr"] for segment in elf.iter_segments("PT_LOAD")), default=0)
    tables = []
    for section in (*elf.iter_sections("SHT_SYMTAB"), *elf.iter_sections("SHT_DYNSYM")):
        symbols = np.frombuffer(section.data(), layout)
        strong = symbols["name"][symbols["info"] >> 4 != _STB_WEAK]
        functions = symbols[np.isin(symbols["info"] & 0xF, (_STT_FUNC, _STT_GNU_IFUNC))]
        tables.append(Table(section.stringtable.data(), strong, "", functions, base))
    return tables


def _macho(data: mmap.mmap, start: int) -> list[Table]:
    (count,) = struct.unpack_from("<I", data, start + 16)
    command = start + _MACHO_HEADER_SIZE
    for _ in range(count):
        kind, size = struct.unpack_from("<II", data, command)
        if kind == _LC_SYMTAB:
            at, total, strings, length = struct.unpack_from("<4I", data, command + 8)
            entries = data[start + at : start + at + total * _MACHO_SYMBOL.itemsize]
            symbols = np.frombuffer(entries, _MACHO_SYMBOL)
            strong = (symbols["type"] & _N_STAB == 0) & (symbols["flags"] & _N_WEAK_REF_OR_DEF == 0)
            names = data[start + strings : start + strings + length]
            return [Table(names, symbols["name"][strong], "_")]
        if size < 8:
            raise ValueError("a load command is shorter than its own header")
        command += size
    return []


class _Window(io.RawIOBase):
    """The rest of a mapped file from `start` on, as a file, without copying it."""

    def __init__(self, data: mmap.mmap, start: int) -> None:
        self._data, self._start, self._position = data, start, start

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (self._start, self._position, len(self._data))[whence]
        return self.tell()

    def tell(self) -> int:
        return self._position - self._start

    def read(self, size: int | None = -1) -> bytes:
        end = None if size is None or size < 0 else self._position + size
        chunk = self._data[self._position : end]
        self._position += len(chunk)
        return chunk
