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
    return Window(
        site=",".join(names),
        function=functions[0].name,
        source=_source(sites, addresses[0]),
        trials=held.trials,
        failures=held.failures,
        unaided_trials=unaided.trials,
        unaided_failures=unaided.failures,
        binary=binary.path.name,
        sha256=cache.digest(binary.path),
        instructions=[
            line
            for function in dict.fromkeys(functions)
            for line in _listing(sites, function, addresses)
        ],
        inlined=list(lines.inlined_at(binary.path, addresses[0])),
        failed_in=_place_of_failure(sites, findings),
    )


def _listing(sites: Sites, function: Function, held: Sequence[int]) -> list[str]:
    """Around each of its sites. With several, it says which function and lines they are in."""

    def spell(instruction: Instruction) -> str:
        text, callee = instruction.text, sites.callee(instruction)
        operation, _, target = text.rpartition(" ")
        if callee:
            text = f"{operation} {callee}"
        elif target.lstrip("#").startswith("0x") and target[-1] != "]":
            offset = int(target.lstrip("#"), 16) - function.address
            text = f"{operation} +{offset:#x}" if 0 <= offset < function.size else text
        mark = "=>" if instruction.address in held else "  "
        if mark == "=>" and len(held) > 1 and (source := _source(sites, instruction.address)):
            text += f"  ; {source.rpartition('/')[2]}"
        return f"{mark} {instruction.address - function.address:+#7x}  {text}"

    instructions = decode(sites.binary, function)
    marked = [at for at, instruction in enumerate(instructions) if instruction.address in held]
    shown = {near for at in marked for near in range(max(0, at - _BEFORE), at + _AFTER + 1)}
    listing = [f"{function.name or sites.spell(function, function.address)}:"] if held[1:] else []
    for at, instruction in enumerate(instructions):
        if at in shown:
            listing.append(spell(instruction))
        elif at - 1 in shown and at < marked[-1]:
            listing.append("       ...")
    return listing


def _source(sites: Sites, address: int) -> str | None:
    """Of the scheduler's own code, and not of a helper that was inlined into it."""
    inlined = lines.inlined_at(sites.binary.path, address)
    return next((frame.source for frame in sorted(inlined, key=is_helper)), None)


def _place_of_failure(sites: Sites, findings: Sequence[Finding]) -> Frame | None:
    """The faulting instruction of the most common finding that has one, spelled as a site."""
    binary = sites.binary
    for finding in sorted(findings, key=lambda finding: -finding.count):
        faulting = (stack for stack in finding.stacks if stack.faulting)
        for frame in (frame for stack in faulting for frame in significant(stack.frames)[:1]):
            if frame.module != str(binary.path) or frame.offset is None or frame.source:
                return frame
            address = binary.base + frame.offset
            source = _source(sites, address)
            function = binary.function_at(address)
            return frame.replace(
                function=function and sites.spell(function, address), source=source
            )
    return None
