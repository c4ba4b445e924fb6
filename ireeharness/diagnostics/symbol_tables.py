"""Reads the symbol table of an ELF or Mach-O image, wherever in a file that image starts.

The compiler has half a million symbols, too many to parse one by one, so they stay in arrays.
"""

import io
import mmap
import re
import struct
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

ELF = b"\x7fELF"
MACHO = b"\xcf\xfa\xed\xfe"
FAT = {
    b"\xca\xfe\xba\xbe": struct.Struct(">I4xI8x"),
    b"\xca\xfe\xba\xbf": struct.Struct(">I4xQ16x"),
}
"""The start of a file with a Mach-O image for each processor, and how it lists their offsets."""

_ELF_SYMBOL = {
    32: [("name", "u4"), ("value", "u4"), ("size", "u4"), ("info", "u1"), ("", "V3")],
    64: [("name", "u4"), ("info", "u1"), ("", "V3"), ("value", "u8"), ("size", "u8")],
}
_STB_WEAK, _STT_FUNC, _STT_GNU_IFUNC = 2, 2, 10
_MACHO_SYMBOL = np.dtype(
    [("name", "<u4"), ("type", "u1"), ("", "V1"), ("flags", "<u2"), ("value", "<u8")]
)
_MACHO_FUNCTION = np.dtype([("name", "u4"), ("value", "u8"), ("size", "u8")])
_MACHO_HEADER_SIZE, _N_STAB, _N_TYPE, _N_SECT, _N_WEAK_REF_OR_DEF = 32, 0xE0, 0x0E, 0x0E, 0xC0
_LC_SYMTAB, _LC_SEGMENT_64, _LC_FUNCTION_STARTS = 0x2, 0x19, 0x26
_CPU_TYPES = {"arm64": 0x0100000C, "x86_64": 0x01000007}


@dataclass(frozen=True)
class Table:
    strings: bytes
    strong: Any
    """Where in `strings` the names start that the image defines or needs. A weak one is neither."""
    prefix: str
    """What the format puts in front of a C name."""
    functions: Any
    """With `name`, `value` and `size`. A stripped Mach-O image still has them, with empty names."""
    base: int
    """The address that the image's first byte is linked at."""

    def among(self, names: Set[str]) -> set[str]:
        def starts(name: str) -> list[int]:  # it may be the tail of another name
            pattern = re.escape(f"{self.prefix}{name}\0".encode())
            return [match.start() for match in re.finditer(pattern, self.strings)]

        return {name for name in names if np.isin(starts(name), self.strong).any()}

    def function_at(self, offset: int) -> tuple[int, bytes] | None:
        """Its address and its name."""
        starts, address = self.functions["value"], offset + self.base
        inside = (starts <= address) & (address < starts + self.functions["size"])
        if not inside.any():
            return None
        function = self.functions[inside.argmax()]
        name = self.name_at(int(function["name"])).removeprefix(self.prefix.encode())
        return int(function["value"]), name

    def name_at(self, start: int) -> bytes:
        return self.strings[start : self.strings.index(0, start)]


def read(data: mmap.mmap, start: int = 0) -> list[Table] | None:
    """The image's tables, the fullest first. `None` if it is damaged, or is no image."""
    from elftools.common.exceptions import ELFError

    with suppress(ELFError, KeyError, struct.error, ValueError, OverflowError, AssertionError):
        return {ELF: _elf, MACHO: _macho}[data[start : start + 4]](data, start)
    return None


def start_of(data: mmap.mmap, machine: str) -> int:
    """Where the image for that processor starts, in a file that may have several."""
    if entry := FAT.get(data[:4]):
        listed = data[8 : 8 + int.from_bytes(data[4:8]) * entry.size]
        with suppress(struct.error):  # it is cut short
            for cpu, start in entry.iter_unpack(listed):
                if cpu == _CPU_TYPES.get(machine):
                    return int(start)
    return 0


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
    def part(at: int, size: int) -> bytes:
        return data[start + at : start + at + size]

    table, starts, base, end = None, b"", 0, 0
    for kind, command in _load_commands(data, start):
        if kind == _LC_SYMTAB:
            table = struct.unpack_from("<4I", command, 8)
        elif kind == _LC_FUNCTION_STARTS:
            starts = part(*struct.unpack_from("<2I", command, 8))
        elif kind == _LC_SEGMENT_64 and command[8:24].rstrip(b"\0") == b"__TEXT":
            (base,) = struct.unpack_from("<Q", command, 24)
            if (code := command.find(b"__text\0", 72)) >= 0:
                end = sum(struct.unpack_from("<2Q", command, code + 32))
    if table is None:
        return []
    at, total, strings, length = table
    symbols = np.frombuffer(part(at, total * _MACHO_SYMBOL.itemsize), _MACHO_SYMBOL)
    symbols, names = symbols[symbols["type"] & _N_STAB == 0], part(strings, length) + b"\0"
    defined = symbols[(symbols["type"] & _N_TYPE == _N_SECT) & (symbols["name"] < len(names))]
    functions = _macho_functions(_addresses(starts, base), end, defined, nameless=len(names) - 1)
    strong = symbols["name"][symbols["flags"] & _N_WEAK_REF_OR_DEF == 0]
    return [Table(names, strong, "_", functions, base)]


def _load_commands(data: mmap.mmap, start: int) -> Iterator[tuple[int, bytes]]:
    (count,) = struct.unpack_from("<I", data, start + 16)
    at = start + _MACHO_HEADER_SIZE
    for _ in range(count):
        kind, size = struct.unpack_from("<II", data, at)
        if size < 8:
            raise ValueError("a load command is shorter than its own header")
        yield kind, data[at : at + size]
        at += size


def _addresses(starts: bytes, base: int) -> Any:
    """`LC_FUNCTION_STARTS` gives each function's distance from the one before, in LEB128."""
    digits = np.frombuffer(starts.partition(b"\0")[0], np.uint8).astype(np.uint64)
    place, is_last = np.arange(len(digits)), digits < 0x80
    firsts = np.maximum.accumulate(np.where(np.roll(is_last, 1), place, 0))
    shifts = (7 * (place - firsts)).astype(np.uint64)
    return np.cumsum((digits & 0x7F) << shifts)[is_last] + np.uint64(base)


def _macho_functions(starts: Any, end: int, symbols: Any, nameless: int) -> Any:
    """A symbol has no size, so each function lasts until the next, or the `end` of the code."""
    named = symbols[symbols["value"] < end]
    starts = np.union1d(starts[starts < end], named["value"])
    functions = np.zeros(len(starts), _MACHO_FUNCTION)
    functions["name"], functions["value"] = nameless, starts
    functions["size"] = np.diff(starts, append=np.uint64(end))
    functions["name"][np.searchsorted(starts, named["value"])] = named["name"]
    return functions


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
