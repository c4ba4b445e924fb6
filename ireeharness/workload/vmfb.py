"""Reads a compiled module's table of contents, without IREE.

The layout is IREE's bytecode_module_def.fbs: a size-prefixed FlatBuffer, by default inside a zip.
"""

import mmap
import re
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path

from ireeharness.errors import UsageError

_FORMATS = {
    rb"(?:embedded-elf|system-(?:elf|dylib|dll))-\w+|static\0": "llvm-cpu",
    rb"vmvx-bytecode-fb": "vmvx",
    rb"cuda-nvptx-fb": "cuda",
    rb"rocm-hsaco-fb": "rocm",
    rb"vulkan-spirv-fb": "vulkan-spirv",
    rb"metal-msl-fb": "metal-spirv",
}

# The runtime calls these exports by itself.
_LIFE_CYCLE = ("__init", "__deinit", "__notify")
_OPTIONAL = 2
_CALL_OPCODE, _IMPORT_BIT, _DESCRIPTOR_BYTES = 0x58, 1 << 31, 20


@dataclass(frozen=True)
class Function:
    name: str
    arguments: str
    results: str
    """One letter each: `r` a reference, `i` and `I` i32 and i64, `f` and `F` f32 and f64."""
    declaration: str | None
    """As in the source program. Releases before late 2023 do not record it."""
    asynchronous: bool
    """Whether its last two arguments are fences."""
    benchmark: str | None = None
    """`entry` or `dispatch`, for what the compiler has made for iree-benchmark-module."""

    @property
    def takes_batch(self) -> bool:
        """Whether its one argument is only how often to launch a dispatch."""
        return self.benchmark == "dispatch" and self.arguments == "i"


@dataclass(frozen=True)
class Import:
    module: str
    name: str
    arguments: str
    optional: bool
    """Whether the module loads without it."""


@dataclass(frozen=True)
class Module:
    name: str
    functions: dict[str, Function]
    needs: tuple[str, ...]
    """The modules that it imports from."""
    backends: tuple[str, ...]
    """Those that it has kernels for; none if it has no kernels."""
    imports: tuple[Import, ...]


class _Table:
    def __init__(self, data: bytes, position: int) -> None:
        self._data, self._position = data, position
        self._vtable = position - self._number("<i", position)

    def _number(self, layout: str, position: int) -> int:
        if position < 0:
            raise struct.error("an offset points before the start")
        return int(struct.unpack_from(layout, self._data, position)[0])

    def _field(self, index: int) -> int | None:
        slot = 4 + 2 * index
        present = slot < self._number("<H", self._vtable)
        offset = self._number("<H", self._vtable + slot) if present else 0
        return self._position + offset if offset else None

    def _follow(self, position: int) -> int:
        return position + self._number("<I", position)

    def integer(self, index: int) -> int:
        field = self._field(index)
        return 0 if field is None else self._number("<i", field)

    def vector(self, index: int, item_bytes: int = 1) -> bytes:
        if (field := self._field(index)) is None:
            return b""
        start = self._follow(field) + 4
        return self._data[start : start + item_bytes * self._number("<I", start - 4)]

    def text(self, index: int) -> str:
        return self.vector(index).decode()

    def table(self, index: int) -> "_Table":
        if (field := self._field(index)) is None:
            raise struct.error("a table is missing")
        return _Table(self._data, self._follow(field))

    def tables(self, index: int) -> list["_Table"]:
        if (field := self._field(index)) is None:
            return []
        start = self._follow(field) + 4
        slots = range(start, start + 4 * self._number("<I", start - 4), 4)
        return [_Table(self._data, self._follow(slot)) for slot in slots]


def read(path: Path) -> Module:
    try:
        data = _flatbuffer(path)
        if data[8:12] != b"IREE" or struct.unpack_from("<I", data)[0] > len(data):
            raise struct.error("no whole FlatBuffer")
        root = _root(data)
        try:
            return _module(root, data, before_march_2023=False)
        except (struct.error, ValueError, IndexError):
            return _module(root, data, before_march_2023=True)
    except (zipfile.BadZipFile, struct.error, KeyError, ValueError, IndexError, EOFError) as error:
        raise UsageError(
            f"{path} is truncated, or is not an IREE module",
            "Copy it again, or build it with `iree-compile -o FILE.vmfb`.",
        ) from error
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}", "Check the path.") from error


def calls_to(
    path: Path, module: str, function: str | int, position: int
) -> tuple[list[str], int | None]:
    """The callee at each place where the bytecode calls that module, and which of those calls
    comes last before a position in a function. Both are as a backtrace gives them.
    """
    root = _root(_flatbuffer(path))
    bytecode, calls = root.vector(14), list[tuple[int, str]]()
    for number, imported in enumerate(map(_import, root.tables(6))):
        if imported.module == module:
            call = re.escape(struct.pack("<BI", _CALL_OPCODE, _IMPORT_BIT | number))
            calls += [(match.start(), imported.name) for match in re.finditer(call, bytecode)]
    calls.sort()
    if isinstance(function, str):
        function = [entry.text(0) for entry in root.table(15).tables(2)].index(function)
    descriptors = root.vector(12, _DESCRIPTOR_BYTES)
    (start,) = struct.unpack_from("<i", descriptors, function * _DESCRIPTOR_BYTES)
    before = [number for number, (at, _) in enumerate(calls) if start <= at < start + position]
    return [name for _, name in calls], max(before, default=None)


def _root(data: bytes) -> _Table:
    return _Table(data, 4 + struct.unpack_from("<I", data, 4)[0])


def _flatbuffer(path: Path) -> bytes:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:2] != b"PK":
            return data[: 4 + struct.unpack_from("<I", data)[0]]
        with zipfile.ZipFile(file) as archive:
            entry = archive.getinfo("module.fb")
        # Read in place: IREE stores it uncompressed, and some releases give it no checksum.
        start = (
            entry.header_offset
            + 30
            + sum(struct.unpack_from("<HH", data, entry.header_offset + 26))
        )
        return data[start : start + entry.file_size]


def _module(root: _Table, data: bytes, before_march_2023: bool) -> Module:
    shift = int(before_march_2023)  # a field was inserted near the front then
    functions = {}
    for export in root.tables(7 - shift):
        signature = export.table(1) if shift else root.tables(8)[export.integer(1)]
        convention = re.fullmatch(r"0(\w*?)_(\w*)", signature.text(0))
        if convention is None:
            raise ValueError("not a calling convention")
        attributes = {pair.text(0): pair.text(1) for pair in signature.tables(1)}
        functions[export.text(0)] = Function(
            export.text(0),
            convention[1].replace("v", ""),
            convention[2].replace("v", ""),
            attributes.get("iree.abi.declaration"),
            attributes.get("iree.abi.model") == "coarse-fences",
            attributes.get("iree.benchmark"),
        )
    return Module(
        root.text(0),
        {name: function for name, function in functions.items() if name not in _LIFE_CYCLE},
        tuple(dependency.text(0) for dependency in root.tables(5 - shift)),
        tuple(backend for pattern, backend in _FORMATS.items() if re.search(pattern, data)),
        tuple(map(_import, root.tables(6 - shift))),
    )


def _import(table: _Table) -> Import:
    module, _, name = table.text(0).partition(".")
    arguments = table.table(1).text(0).removeprefix("0").partition("_")[0]
    return Import(module, name, arguments, bool(table.integer(2) & _OPTIONAL))
