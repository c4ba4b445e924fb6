"""The functions of an ELF file. Its unwind tables list them even where it is stripped."""

import bisect
import functools
import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ireeharness.diagnostics import symbol_tables
from ireeharness.errors import CannotTest

Machine = Literal["x86-64", "arm64"]

_MACHINES: dict[str, Machine] = {"EM_X86_64": "x86-64", "EM_AARCH64": "arm64"}
# How every linker in use begins .eh_frame_hdr: version 1, and a table of 32-bit offsets.
_UNWIND_INDEX = b"\x01\x1b\x03\x3b"
_SIZE_IN_UNWIND_ENTRY = 12
# In bytes. A procedure linkage table of another layout is left without names.
_STUB, _STUBS_HEADER = 16, {"x86-64": 16, "arm64": 32}
_JUMP_SLOT = {"x86-64": 7, "arm64": 1026}


class Function(NamedTuple):
    address: int
    """As linked."""
    size: int
    name: str | None = None


@dataclass(frozen=True, eq=False)
class Binary:
    path: Path
    machine: Machine
    base: int
    """The address that the file's first byte is linked at."""
    functions: tuple[Function, ...]
    """By address."""
    data: bytes
    segments: tuple[tuple[int, int], ...]
    """The address and the file offset of each, by address."""
    imports: dict[int, str]
    """The functions of other files, by the address of the stub through which each is called."""

    @property
    def is_stripped(self) -> bool:
        """Exported functions keep their names in any case."""
        return sum(bool(function.name) for function in self.functions) < len(self.functions) / 2

    def file_offset(self, address: int) -> int:
        return _file_offset(self.segments, address)

    def code(self, function: Function) -> bytes:
        start = self.file_offset(function.address)
        return self.data[start : start + function.size]

    def function_at(self, address: int) -> Function | None:
        index = bisect.bisect(self.functions, address, key=lambda function: function.address)
        found = self.functions[index - 1] if index else None
        return found if found and address < found.address + found.size else None


def machine_of(path: Path) -> Machine | None:
    """`None` for another processor, and for what is no 64-bit ELF file."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as file:
            return _MACHINES.get(ELFFile(file)["e_machine"])
    except (ELFError, OSError):
        return None


def read(path: Path) -> Binary:
    """Raises `CannotTest` unless it is an ELF file for x86-64 or arm64."""
    if (machine := machine_of(path)) is None:
        raise CannotTest(f"{path} is not an ELF file for x86-64 or arm64")
    return _read(path, machine, path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=4)
def _read(path: Path, machine: Machine, _changed: int) -> Binary:
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        tables = symbol_tables.read(mapped) or []
        elf: Any = ELFFile(file)
        loaded = list(elf.iter_segments("PT_LOAD"))
        data = mapped[: max(segment["p_offset"] + segment["p_filesz"] for segment in loaded)]
        segments = tuple(sorted((segment["p_vaddr"], segment["p_offset"]) for segment in loaded))
        # The linker's stubs are listed as one function, which every library call goes through.
        stubs = {part["sh_addr"] for part in elf.iter_sections() if part.name.startswith(".plt")}
        functions = {
            function.address: function
            for index in elf.iter_segments("PT_GNU_EH_FRAME")
            for function in _unwound(index.data(), index["p_vaddr"], data, segments)
            if function.address not in stubs
        }
        imports = _imports(elf, machine)
    for table in tables[:1]:
        for symbol in table.functions[table.functions["size"] > 0]:
            name = table.name_at(int(symbol["name"])).decode(errors="replace")
            functions[int(symbol["value"])] = Function(
                int(symbol["value"]), int(symbol["size"]), name
            )
    ordered = tuple(functions[address] for address in sorted(functions))
    return Binary(path, machine, segments[0][0], ordered, data, segments, imports)


def _imports(elf: Any, machine: Machine) -> dict[int, str]:
    """The stubs are in the order of their relocations."""
    relocations = elf.get_section_by_name(".rela.plt")
    stubs = elf.get_section_by_name(".plt.sec") or elf.get_section_by_name(".plt")
    if not (relocations and stubs):
        return {}
    symbols = elf.get_section(relocations["sh_link"])
    jumps = [r for r in relocations.iter_relocations() if r["r_info_type"] == _JUMP_SLOT[machine]]
    first = stubs["sh_addr"] + (0 if stubs.name == ".plt.sec" else _STUBS_HEADER[machine])
    if first + _STUB * relocations.num_relocations() != stubs["sh_addr"] + stubs["sh_size"]:
        return {}
    return {
        first + _STUB * index: symbols.get_symbol(jump["r_info_sym"]).name
        for index, jump in enumerate(jumps)
    }


def _unwound(
    index: bytes, address: int, data: bytes, segments: tuple[tuple[int, int], ...]
) -> list[Function]:
    if not index.startswith(_UNWIND_INDEX):
        return []
    count = int.from_bytes(index[8:12], "little")
    pairs = np.frombuffer(index, "<i4", 2 * count, 12).reshape(count, 2).astype(np.int64) + address
    sizes = (
        _file_offset(segments, entry) + _SIZE_IN_UNWIND_ENTRY for entry in pairs[:, 1].tolist()
    )
    return [
        Function(start, int.from_bytes(data[at : at + 4], "little"))
        for start, at in zip(pairs[:, 0].tolist(), sizes, strict=True)
    ]


def _file_offset(segments: tuple[tuple[int, int], ...], address: int) -> int:
    start, offset = segments[bisect.bisect(segments, address, key=lambda pair: pair[0]) - 1]
    return offset + address - start
