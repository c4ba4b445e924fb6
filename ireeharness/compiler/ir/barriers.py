"""Reads the barriers out of the compiled program, for the probe's check of the scheduler.

They come from the compiler's dump of the stream dialect. There each `stream.cmd.execute` becomes
one command buffer, with a barrier after each of its commands; a `stream.cmd.concurrent` is one
command. Whatever is not understood yields no schedule, never a guess.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ireeharness.compiler.ir.syntax import STREAM_DISPATCH, VALUE, Truncated, body, indent, opens

_EXPORT = re.compile(r'stream\.executable\.export \w+ @"?([^\s"]+)')
_EXECUTE = re.compile(rf"({VALUE}) = stream\.cmd\.execute\b")
_VALUE = re.compile(VALUE)
_POSITIVE = re.compile(r"%c[1-9]\d*(?:_\d+)?")
# A count of workgroups that the compiler derives from the workload, or that is plainly above zero.
_NEVER_NONE = re.compile(rf"workgroup_count_from_|stream\.return(?: {_POSITIVE.pattern},?){{3}} :")
_CALL = re.compile(r"\b(?:util|func)\.call @")
_AWAIT = re.compile(rf"stream\.timepoint\.await (?:sync )?({VALUE})")
_JOIN = re.compile(rf"({VALUE}) = stream\.timepoint\.join max\(([^)]*)\)")
# The last result of these is a timepoint that comes after the one that they await.
_AFTER = re.compile(
    rf"({VALUE}) = stream\.(?:cmd\.execute|resource\.(?:de)?alloca)\b.*?\bawait\(({VALUE})\)"
)
_TRANSFERS = re.compile(r"stream\.cmd\.(?:fill|copy|flush|invalidate|discard|parameter\.\w+)\b")
_BINDING = re.compile(r"(?:ro|wo|rw) %")


@dataclass
class Member:
    kernel: str
    may_be_empty: bool
    """Whether the dispatch can have no workgroups, and so go unseen."""


@dataclass(eq=False)
class Region:
    stages: list[list[Member]] = field(default_factory=list)
    awaited: bool = False
    """Whether its call is sure to wait for it. A call may leave its state being updated."""
    follows: bool = False
    """Whether it always runs after the region before it, and only once that has finished."""


@dataclass
class Schedule:
    kernels: list[str] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)

    def spell(self) -> str:
        """In the form that native/probe/schedule.h reads."""
        symbols = {name: symbol for symbol, name in enumerate(dict.fromkeys(self.kernels))}
        lines = [f"kernel {name}" for name in symbols]
        for region in self.regions:
            lines.append(f"region {'awaited' if region.awaited else 'free'}")
            for stage in region.stages:
                members = (f"{symbols[m.kernel]}{'?' if m.may_be_empty else ''}" for m in stage)
                lines.append(f"stage {' '.join(members)}")
        return "".join(f"{line}\n" for line in lines)


class _NotUnderstood(Exception):
    pass


def parse(lines: Iterable[str]) -> Schedule | None:
    schedule = Schedule()
    uncounted: set[str] = set()
    initializers_call = False
    rest = iter(lines)
    try:
        for line in rest:
            text = line.strip()
            if export := _EXPORT.match(text):
                schedule.kernels.append(export[1])
                if not (opens(line) and _NEVER_NONE.search("\n".join(body(line, rest)))):
                    uncounted.add(export[1])
            elif text.startswith(("util.func ", "util.initializer")) and opens(line):
                function = list(body(line, rest))
                schedule.regions += _regions(iter(function), "util.func public" in text)
                if "util.func" not in text and any(map(_CALL.search, function)):
                    initializers_call = True
            elif text.startswith("hal.executable") or ("stream.cmd." in text and text[0] != "#"):
                raise _NotUnderstood
    except (_NotUnderstood, Truncated):
        return None
    for region in schedule.regions:
        region.awaited &= not initializers_call  # any function may then run while a module loads
    members = [m for region in schedule.regions for stage in region.stages for m in stage]
    for member in members:
        member.may_be_empty |= member.kernel in uncounted
    used = {member.kernel for member in members}
    return schedule if used and used <= set(schedule.kernels) else None


def _regions(lines: Iterator[str], public: bool) -> list[Region]:
    """Those of one function."""
    regions: list[Region] = []
    # Within one block: the regions that have finished once a timepoint is reached.
    before: dict[str, set[Region]] = {}
    waited: set[Region] = set()
    depth = None
    for line in lines:
        text = line.strip()
        if text.startswith(("^", "}")) or indent(line) != depth or _CALL.search(text):
            before, waited, depth = {}, set(), indent(line)
        if after := _AFTER.search(text):
            before[after[1]] = set(before.get(after[2], ()))
        if execute := _EXECUTE.match(text):
            region = Region(_stages(body(line, lines)))
            finished = before.setdefault(execute[1], set())
            if region.stages:
                region.follows = bool(regions) and regions[-1] in finished | waited
                regions.append(region)
                finished.add(region)
        elif join := _JOIN.match(text):
            before[join[1]] = {r for name in _VALUE.findall(join[2]) for r in before.get(name, ())}
        elif wait := _AWAIT.search(text):
            for region in before.get(wait[1], ()):
                region.awaited = public
                waited.add(region)
        elif "stream.cmd." in text and not _TRANSFERS.search(text):
            raise _NotUnderstood
    return _chained(regions)


def _chained(regions: list[Region]) -> list[Region]:
    """A wait between two regions is as good as a barrier, and fewer regions are less ambiguous."""
    chains: list[Region] = []
    for region in regions:
        if region.follows and region.awaited == chains[-1].awaited:
            chains[-1].stages += region.stages
        else:
            chains.append(region)
    return chains


def _stages(lines: Iterator[str]) -> list[list[Member]]:
    stages = []
    for line in lines:
        concurrent = line.strip().startswith("stream.cmd.concurrent")
        stages.append(_members(body(line, lines)) if concurrent else _member(line, lines))
    return [stage for stage in stages if stage]


def _members(lines: Iterator[str]) -> list[Member]:
    return [member for line in lines for member in _member(line, lines)]


def _member(line: str, lines: Iterator[str]) -> list[Member]:
    """The dispatch that starts on this line, if that is what it is."""
    if _TRANSFERS.match(line.strip()) and not opens(line):
        return []
    if not (dispatch := STREAM_DISPATCH.match(line.strip())):
        raise _NotUnderstood
    bindings = [binding.strip() for binding in body(line, lines)] if opens(line) else []
    if not all(map(_BINDING.match, bindings)):
        raise _NotUnderstood
    lengths = re.findall(rf" for ({VALUE})\]", " ".join(bindings))
    dynamic = not all(map(_POSITIVE.fullmatch, _VALUE.findall(dispatch[2] or "")))
    return [
        Member(
            dispatch[1].strip('"'), dynamic or any(re.fullmatch(r"%c0(_\d+)?", n) for n in lengths)
        )
    ]
