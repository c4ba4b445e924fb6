"""A report as a reader finds it, and its way to a finding."""

from dataclasses import dataclass, field

from ireeharness.diagnostics.frames import dispatch_of, identity, significant, site_of
from ireeharness.results import Details, Finding, Frame, Kind, Site, Stack
from ireeharness.results.signature import signature

# A runaway recursion prints thousands of frames, and the first hundred say all that they do.
_DEEPEST_STACK = 128

# A race is the kernels' own only when both accesses are theirs, so any other party comes first.
_RACE_SITES: tuple[Site, ...] = ("scheduler", "program", "compiler", "runtime", "kernel")

_MIXED = " (another process printed into this report, so its stacks may be mixed)"


@dataclass(eq=False)
class Trace:
    """A stack that is still being read."""

    title: str
    faulting: bool = False
    frames: list[Frame] = field(default_factory=list)


@dataclass(eq=False)
class Draft:
    line: int
    """Where the report starts in its stream."""
    tool: str
    kind: Kind
    message: str
    label: str | None = None
    """What sets this fault apart from others of its kind at the same place."""
    place: str | None = None
    """Stands for the stacks in the signature, where the report names its own place."""
    site: Site = "unknown"
    """Holds unless a stack says more."""
    source: str | None = None
    signal: str | None = None
    address: int | None = None
    thread: str | None = None
    process: int | None = None
    variable: str | None = None
    """The global variable that a race is on."""
    traces: list[Trace] = field(default_factory=list)
    details: Details = field(default_factory=Details)
    interleaved: bool = False

    def faulting(self) -> list[Trace]:
        """The stack at the fault, or both stacks of a race."""
        return [trace for trace in self.traces if trace.faulting and trace.frames]

    def identities(self) -> list[str]:
        """Sorted, since either access of a race may be the one that comes second."""
        return sorted(filter(None, (identity(trace.frames) for trace in self.faulting())))

    def finding(self) -> Finding:
        stacks = [trace.frames for trace in self.faulting()]
        sites = {site_of(frames) for frames in stacks}
        site = next((site for site in _RACE_SITES if site in sites), self.site)
        places = [self.place] if self.place else self.identities()
        return Finding(
            kind=self.kind,
            message=self.message + (_MIXED if self.interleaved else ""),
            signature=signature(self.kind, self.label, *places),
            site=site,
            dispatch=next(filter(None, map(dispatch_of, stacks)), None),
            source=self.source or next(filter(None, map(_user_source, stacks)), None),
            signal=self.signal,
            address=self.address,
            thread=self.thread,
            stacks=tuple(
                Stack(title=t.title, frames=tuple(t.frames[:_DEEPEST_STACK]), faulting=t.faulting)
                for t in sorted(self.traces, key=lambda trace: not trace.faulting)
                if t.frames
            ),
            details={"tool": self.tool, **self.details},
        )


def _user_source(frames: list[Frame]) -> str | None:
    """A kernel's lines are the user's MLIR. The lines of the runtime and the compiler are not."""
    site = site_of(frames)
    for frame in significant(frames):
        if site == "program" or (site == "kernel" and dispatch_of([frame])):
            return frame.source
    return None
