"""Looks for a few symbols in ELF and Mach-O files, archives of them, and vmfbs that hold them."""

import mmap
import re
from collections.abc import Iterator, Set
from pathlib import Path

from ireeharness.diagnostics import symbol_tables
from ireeharness.diagnostics.symbol_tables import ELF, FAT, MACHO

_ARCHIVE = b"!<arch>\n"
_THIN_ARCHIVE = b"!<thin>\n"
_ZIP = b"PK\x03\x04"
_IMAGE = re.compile(re.escape(ELF) + b"|" + re.escape(MACHO))

_MEMBER_HEADER_SIZE = 60


class Malformed(Exception):
    """The file names a symbol, but its tables cannot be read."""


def is_binary(path: Path) -> bool:
    """Whether `find` understands this kind of file."""
    with path.open("rb") as file:
        head = file.read(12)
    return _is_vmfb(head) or head.startswith((ELF, MACHO, *FAT, _ARCHIVE, _THIN_ARCHIVE))


def find(path: Path, names: Set[str]) -> set[str]:
    """Those of `names` that the file defines or needs. A weak symbol is neither."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:8] == _THIN_ARCHIVE:
            members = (path.parent / name for name in _thin_members(data))
            return {name for member in members for name in find(member, names)}
        candidates = {name for name in names if data.find(name.encode() + b"\0") >= 0}
        if not candidates:
            return set()
        # Every container here stores its images whole and uncompressed. Other data may happen to
        # start like one, so only a failure to read any of them counts.
        single = data[:4] in (ELF, MACHO)
        starts = [0] if single else [match.start() for match in _IMAGE.finditer(data)]
        images = [tables for at in starts if (tables := symbol_tables.read(data, at)) is not None]
        if not images and not _is_vmfb(data[:12]):
            raise Malformed
        return {name for tables in images for table in tables for name in table.among(candidates)}


def mentions(path: Path, text: bytes) -> bool:
    """Whether a binary holds these bytes anywhere."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(text) >= 0


def _is_vmfb(head: bytes) -> bool:
    return head.startswith(_ZIP) or b"IREE" in (head[4:8], head[8:12])


def _thin_members(data: mmap.mmap) -> Iterator[str]:
    """A thin archive holds only its index, named `/`, and its members' paths, named `//`."""
    at = len(_THIN_ARCHIVE)
    while (header := data[at : at + _MEMBER_HEADER_SIZE]).startswith((b"/ ", b"//", b"/SYM64/")):
        if not header[48:58].strip().isdigit():
            raise Malformed
        at, size = at + _MEMBER_HEADER_SIZE, int(header[48:58])
        if header.startswith(b"//"):
            paths = data[at : at + size].decode(errors="surrogateescape").split("/\n")
            yield from (path for path in paths if path.strip())
        at += size + size % 2
