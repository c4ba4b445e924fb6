"""The two accesses that a sanitizer saw conflict, in a race or a use after free.

A report shows that nothing ordered the two. It does not show which one is at fault: the access
that it prints first is only the one that came second.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ireeharness.diagnostics.frames import identity, significant
from ireeharness.results import Finding, Frame, Stack

_TITLE = re.compile(r"(previous )?((?:atomic )?(?:read|write)) of |freed by ")
_FREES = re.compile(r"(?:__interceptor_|wrap_)?free$|operator delete")


@dataclass(frozen=True)
class Access:
    action: str
    """`read`, `write`, `atomic read`, `atomic write` or `free`."""
    earlier: bool
    frames: tuple[Frame, ...]
    """From the function that made it outwards, past helpers such as IREE's allocator."""

    def __str__(self) -> str:
        article = "an earlier" if self.earlier else "an" if self.action[0] == "a" else "a"
        frame = self.frames[0]
        line = f" ({frame.source.rpartition('/')[2]})" if frame.source else ""
        return f"{article} {self.action} in {identity([frame])}{line}"


def accesses(finding: Finding) -> tuple[Access, ...]:
    """Those that have a stack, with the later one first. Other kinds of finding have none."""
    if not finding.from_sanitizer or finding.kind not in ("race", "use-after-free"):
        return ()
    return tuple(filter(None, map(_access, finding.stacks)))


def sides(finding: Finding) -> tuple[str, ...]:
    """Both sides of a conflict in words, such as `a write in push (list.c:12)`, or else nothing."""
    found = accesses(finding)
    if len(found) == 1 and finding.kind == "race":
        other = "a later" if found[0].earlier else "an earlier"
        return str(found[0]), f"{other} access whose stack is missing"
    return tuple(map(str, found)) if len(found) == 2 else ()


def _access(stack: Stack) -> Access | None:
    title, frames = _TITLE.match(stack.title), _from_owner(stack.frames)
    if not title or not frames:
        return None
    frees = not title[2] or _FREES.match(stack.frames[0].function or "")
    return Access("free" if frees else title[2], bool(title[1] or not title[2]), frames)


def _from_owner(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """The stack from the frame that its signature starts with."""
    kept = significant(frames)
    owner = identity(kept).partition(" < ")[0]
    starts = (index for index, frame in enumerate(kept) if owner and identity([frame]) == owner)
    return kept[next(starts, len(kept)) :]
