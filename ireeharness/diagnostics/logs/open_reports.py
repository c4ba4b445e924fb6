"""Keeps apart the sanitizer reports that are being printed at the same time.

Processes that share a terminal print into each other, and a frame does not say whose it is. So
several stacks can be open at once, and a frame joins the one that expects its number and lies
nearest in memory.
"""

from dataclasses import dataclass, field

from ireeharness.diagnostics.logs.draft import Draft, Trace
from ireeharness.diagnostics.logs.frame_lines import Numbered

# A stack that has had no frame for this many lines was cut off.
_PATIENCE = 200
# No more reports than this print at the same moment, and the bound keeps the search linear.
_MOST_OPEN = 16
# A report's first frame is its pc, less at most one instruction.
_INSTRUCTION = 16


@dataclass(eq=False)
class OpenStack:
    draft: Draft
    trace: Trace
    pc: int | None
    line: int
    expects: int = 0
    addresses: set[int] = field(default_factory=set)

    def distance(self, address: int | None) -> int:
        if address is None:
            return 0
        if self.addresses:
            return min(abs(address - other) for other in self.addresses)
        return _INSTRUCTION if self.pc is None else abs(address - self.pc)


class OpenReports:
    def __init__(self) -> None:
        self.line = 0
        self.all: list[Draft] = []
        self.open: list[Draft] = []
        self.stacks: list[OpenStack] = []

    def begin(self, draft: Draft) -> Draft:
        self.close(*self.open[:-_MOST_OPEN])
        self.all.append(draft)
        self.open.append(draft)
        return draft

    def close(self, *drafts: Draft) -> None:
        self.open = [draft for draft in self.open if draft not in drafts]
        self.stacks = [stack for stack in self.stacks if stack.draft not in drafts]

    def begin_stack(
        self, draft: Draft, title: str, faulting: bool, pc: int | None = None
    ) -> OpenStack:
        # A title ends its report's earlier stacks, unless it could be another report's title.
        if all(other is draft or other.tool != draft.tool for other in self.open):
            self.stacks = [stack for stack in self.stacks if stack.draft is not draft]
        draft.traces.append(Trace(title, faulting))
        self.stacks = [
            *self.stacks[-_MOST_OPEN:],
            OpenStack(draft, draft.traces[-1], pc, self.line),
        ]
        return self.stacks[-1]

    def add_frame(self, frame: Numbered) -> None:
        self.stacks = [stack for stack in self.stacks if self.line - stack.line <= _PATIENCE]
        fitting = [stack for stack in self.stacks if stack.expects == frame.number]
        if not fitting:  # a line was lost, or torn by another writer
            fitting = [stack for stack in self.stacks[-1:] if 0 < stack.expects < frame.number]
        if not fitting:
            return
        stack = min(fitting, key=lambda stack: (stack.distance(frame.address), -stack.line))
        stack.trace.frames.append(frame.frame)
        stack.expects, stack.line = frame.number + 1, self.line
        if frame.address is not None:
            stack.addresses.add(frame.address)
        if stack.draft is not self.open[-1]:
            stack.draft.interleaved = self.open[-1].interleaved = True
