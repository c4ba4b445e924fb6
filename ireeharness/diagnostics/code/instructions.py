"""Decodes a function with Capstone, and says which memory each instruction touches."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ireeharness.diagnostics.code.binary import Binary, Function, Machine

# In the order that Linux gives them to a signal handler.
_REGISTERS = {
    "x86-64": [
        *(f"r{n}" for n in range(8, 16)),
        *["rdi", "rsi", "rbp", "rbx", "rdx", "rax", "rcx"],
    ],
    "arm64": [*(f"x{n}" for n in range(29)), "fp", "lr"],
}
_SETS_FRAME_POINTER = re.compile(r"mov rbp, rsp|(?:mov|add) (?:x29|fp), sp.*")
_FRAME_POINTERS = ("rbp", "x29", "fp")
_CALL = re.compile(r"call|bl|blr")
# They name an address, and do not touch it. A hold before a store-exclusive only makes it fail.
_NO_ACCESS = re.compile(r"lea|nop|prefetch.*|prfm|stl?x[rp][bh]?")
# On x86 an atomic load or store is a plain `mov`, so only those that do both can be told.
_ATOMIC = re.compile(r"lock .*|xchg|(?:ldar|ldapr|stlr|lda?x[rp]|cas|swp|ld(?:add|clr|set|eor)).*")
_ARM_LOAD = re.compile(r"ld(?:u?r|p|ar|apr|\d).*")
_X86_READS_ONLY = re.compile(r"cmp|test|bt|call|jmp|push|i?mul|i?div")


class Operand(NamedTuple):
    """`registers[base] + registers[scaled] * scale + displacement`, where -1 is no register."""

    base: int = -1
    scaled: int = -1
    scale: int = 0
    displacement: int = 0


class Instruction(NamedTuple):
    address: int
    length: int
    text: str
    shared: Operand | None = None
    """The memory that it touches, if another thread can: not its stack or its thread's own."""
    writes: bool = False
    atomic: bool = False
    calls: bool = False


def outline(binary: Binary, function: Function) -> Iterator[tuple[int, int, str, str]]:
    """Each instruction's address, length, mnemonic and operands. Far quicker than `decode`."""
    yield from (
        _decoder(binary.machine, False).disasm_lite(binary.code(function), function.address)
    )


@functools.lru_cache(maxsize=1024)
def decode(binary: Binary, function: Function) -> tuple[Instruction, ...]:
    """Up to the first bytes that are no instruction."""
    decoded, has_frame = [], False
    for raw in _decoder(binary.machine, True).disasm(binary.code(function), function.address):
        text = f"{raw.mnemonic} {raw.op_str}".strip()
        has_frame = has_frame or bool(_SETS_FRAME_POINTER.fullmatch(text))
        accesses = "[" in text and not _NO_ACCESS.fullmatch(raw.mnemonic)
        shared = _shared(binary.machine, raw, has_frame) if accesses else None
        atomic = shared is not None and bool(_ATOMIC.fullmatch(raw.mnemonic))
        writes = shared is not None and _writes(binary.machine, raw)
        calls = bool(_CALL.fullmatch(raw.mnemonic))
        decoded.append(Instruction(raw.address, raw.size, text, shared, writes, atomic, calls))
    return tuple(decoded)


def _shared(machine: Machine, raw: Any, has_frame: bool) -> Operand | None:
    import capstone

    kind = capstone.x86.X86_OP_MEM if machine == "x86-64" else capstone.arm64.ARM64_OP_MEM
    operand = next((operand for operand in raw.operands if operand.type == kind), None)
    if operand is None or (machine == "x86-64" and operand.mem.segment):
        return None
    memory, names = operand.mem, _REGISTERS[machine]
    base, index = (raw.reg_name(number, "") for number in (memory.base, memory.index))
    if base in ("rsp", "sp") or (has_frame and base in _FRAME_POINTERS):
        return None
    base_number, index_number = (names.index(n) if n in names else -1 for n in (base, index))
    scale = memory.scale if machine == "x86-64" else 1 << operand.shift.value
    own_address = raw.address + raw.size if base == "rip" else 0
    return Operand(base_number, index_number, scale, own_address + memory.disp)


def _writes(machine: Machine, raw: Any) -> bool:
    if machine == "arm64":
        return not _ARM_LOAD.fullmatch(raw.mnemonic)
    return "[" in raw.op_str.partition(",")[0] and not _X86_READS_ONLY.fullmatch(raw.mnemonic)


def _decoder(machine: Machine, detail: bool) -> Any:
    import capstone

    if machine == "x86-64":
        decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    else:
        decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    decoder.detail = detail
    return decoder
