"""The sites of one binary, and how they are spelled: `function+0x1f`, or `file+0x1f2e3`."""

import difflib
import re
from collections import Counter

from ireeharness.diagnostics.code.binary import Binary, Function
from ireeharness.diagnostics.code.instructions import Instruction, Operand, decode
from ireeharness.engines.holds.hold import Site
from ireeharness.errors import UsageError

_SPELLING = re.compile(r"(?P<name>[^\s,]+?)(?:\+(?P<offset>0[xX][0-9a-fA-F]{1,16}|[0-9]{1,18}))?")
# A sanitizer's call before each access adds nothing to the access itself.
_CHECK = re.compile(r"__asan_|__tsan_(?!atomic)")
_TRAPS = ("int3", "brk")
_OTHER_BINARY = (
    "A site belongs to one build of the runtime. Give the --runtime, --iree and --engine that it "
    "was found with, or let `ireeharness triage` find this one's."
)


class SiteMismatch(UsageError):
    """The site is not in this binary."""


def split(spelled: str) -> tuple[str, int]:
    """The name and the offset."""
    if not (match := _SPELLING.fullmatch(spelled)) or match["name"].endswith("+"):
        raise UsageError(f"{spelled!r} is not a site", "Write it like iree_task_worker_pump+0x1f.")
    offset = match["offset"] or "0"
    return match["name"], int(offset, 16 if offset[:2].lower() == "0x" else 10)


class Sites:
    def __init__(self, binary: Binary) -> None:
        self.binary = binary
        self._file = re.sub(r"[\s,]", "_", binary.path.name)
        uses = Counter(function.name for function in binary.functions)
        self._named = {f.name: f for f in binary.functions if f.name and uses[f.name] == 1}

    def entry(self, function: Function) -> Site:
        return Site(self.spell(function, function.address), function.address)

    def within(self, function: Function) -> dict[Site, Instruction]:
        """Each access to memory that may be shared, and each call, which may make one."""
        return {
            site: instruction
            for site, instruction in self._all(function).items()
            if instruction.shared
            or (instruction.calls and not _CHECK.match(self.callee(instruction) or ""))
        }

    def find(self, spelled: str) -> Site:
        """Any instruction will do."""
        name, offset = split(spelled)
        binary, function = self.binary, self._named.get(name)
        if function is None and name != self._file:
            like = difflib.get_close_matches(name, self._named, 1, 0.8)
            hint = f"Did you mean {like[0]}? " if like else ""
            raise SiteMismatch(f"{binary.path} has no function {name}", hint + _OTHER_BINARY)
        address = (function.address if function else binary.base) + offset
        function = function or binary.function_at(address)
        for site, instruction in self._all(function).items() if function else ():
            if site.address == address and not instruction.text.startswith(_TRAPS):
                return site
        raise SiteMismatch(f"No instruction of {binary.path} begins at {spelled}", _OTHER_BINARY)

    def callee(self, instruction: Instruction) -> str | None:
        """The name of the function that a direct call goes to."""
        target = (
            re.fullmatch(r"\w+ #?(0x[0-9a-f]+)", instruction.text) if instruction.calls else None
        )
        if target is None:
            return None
        function = self.binary.function_at(address := int(target[1], 16))
        return self.binary.imports.get(address) or (function.name if function else None)

    def _all(self, function: Function) -> dict[Site, Instruction]:
        sites, instructions = {}, decode(self.binary, function)
        for own, following in zip(instructions, [*instructions[1:], None], strict=False):
            step = own.length if following and not following.text.startswith(_TRAPS) else 0
            name = self.spell(function, own.address)
            sites[Site(name, own.address, step, own.shared or Operand())] = own
        return sites

    def spell(self, function: Function, address: int) -> str:
        if function.name in self._named:
            return f"{function.name}+{address - function.address:#x}"
        return f"{self._file}+{address - self.binary.base:#x}"
