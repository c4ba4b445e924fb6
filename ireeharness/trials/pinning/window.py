"""Describes a confirmed site, so that a maintainer can find it in the source."""

from collections.abc import Sequence

from ireeharness.diagnostics.code import lines
from ireeharness.diagnostics.code.binary import Function
from ireeharness.diagnostics.code.instructions import Instruction, decode
from ireeharness.diagnostics.frames import is_helper, significant
from ireeharness.engines.holds.sites import Sites
from ireeharness.host import cache
from ireeharness.results import Finding, Frame
from ireeharness.results.report import Count, Window

_BEFORE, _AFTER = 6, 4


def describe(
    sites: Sites, names: Sequence[str], held: Count, unaided: Count, findings: Sequence[Finding]
) -> Window:
    """The function and the source are those of the first site."""
    binary, addresses = sites.binary, [sites.find(name).address for name in names]
    functions = [function for address in addresses if (function := binary.function_at(address))]
    inlined = lines.inlined_at(binary.path, addresses[0])
    own = next((frame for frame in inlined if not is_helper(frame)), next(iter(inlined), None))
    return Window(
        site=",".join(names),
        function=functions[0].name,
        source=own.source if own else None,
        trials=held.trials,
        failures=held.failures,
        unaided_trials=unaided.trials,
        unaided_failures=unaided.failures,
        binary=binary.path.name,
        sha256=cache.digest(binary.path),
        instructions=[
            line
            for pair in zip(functions, addresses, strict=True)
            for line in _listing(sites, *pair)
        ],
        inlined=list(inlined),
        failed_in=_place_of_failure(sites, findings),
    )


def _listing(sites: Sites, function: Function, address: int) -> list[str]:
    def spell(instruction: Instruction) -> str:
        text, callee = instruction.text, sites.callee(instruction)
        operation, _, target = text.rpartition(" ")
        if callee:
            text = f"{operation} {callee}"
        elif target.lstrip("#").startswith("0x") and target[-1] != "]":
            offset = int(target.lstrip("#"), 16) - function.address
            text = f"{operation} +{offset:#x}" if 0 <= offset < function.size else text
        mark = "=>" if instruction.address == address else "  "
        return f"{mark} {instruction.address - function.address:+#7x}  {text}"

    instructions = decode(sites.binary, function)
    at = [instruction.address for instruction in instructions].index(address)
    return [spell(one) for one in instructions[max(0, at - _BEFORE) : at + _AFTER + 1]]


def _place_of_failure(sites: Sites, findings: Sequence[Finding]) -> Frame | None:
    """The faulting instruction of the most common finding that has one, spelled as a site."""
    binary = sites.binary
    for finding in sorted(findings, key=lambda finding: -finding.count):
        faulting = (stack for stack in finding.stacks if stack.faulting)
        for frame in (frame for stack in faulting for frame in significant(stack.frames)[:1]):
            if frame.module != str(binary.path) or frame.offset is None or frame.source:
                return frame
            address = binary.base + frame.offset
            source = next((f.source for f in lines.inlined_at(binary.path, address)), None)
            function = binary.function_at(address)
            return frame.replace(
                function=function and sites.spell(function, address), source=source
            )
    return None
