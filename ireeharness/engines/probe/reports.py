"""Picks, from a child's output, the sanitizer reports that are about IREE."""

from collections.abc import Sequence

from ireeharness.diagnostics.frames import dispatch_of, identity, site_of
from ireeharness.diagnostics.logs.faults import parse
from ireeharness.engines.probe.record import Kernel
from ireeharness.results import Finding, Frame
from ireeharness.results.signature import signature

_KERNELS_FILE = "iree_dylib_"


def read(log: str, kernels: Sequence[Kernel], own_program: bool) -> list[Finding]:
    """A leak counts only if it is IREE's, unless the child is the user's `own_program`."""
    everything = parse(log) if "Sanitizer" in log or "runtime error:" in log else []
    reports = [f for f in everything if f.from_sanitizer]
    # A run that ends in an error does not tidy up.
    failed = len(reports) < len(everything)
    return [
        _with_kernels_named(report, kernels)
        for report in reports
        if report.details["tool"] != "LeakSanitizer"
        or own_program
        or (not failed and _allocated_by_iree(report))
    ]


def _allocated_by_iree(leak: Finding) -> bool:
    """Goes by malloc's own caller, since IREE's bindings also have Python allocate for them."""
    caller = leak.stacks[0].frames[1:2] if leak.stacks else ()
    return site_of(caller) in ("runtime", "scheduler")


def _with_kernels_named(report: Finding, kernels: Sequence[Kernel]) -> Finding:
    """The runtime deletes a library's file once it is loaded, so sanitizers print bare offsets."""

    def named(frame: Frame) -> Frame:
        if frame.function or frame.offset is None or _KERNELS_FILE not in (frame.module or ""):
            return frame
        starts = {k.address - k.image.start: k for k in kernels if frame.offset < len(k.image)}
        start = max((start for start in starts if start <= frame.offset), default=None)
        if start is None:
            return frame
        return frame.replace(function=starts[start].name)

    stacks = tuple(stack.replace(frames=tuple(map(named, stack.frames))) for stack in report.stacks)
    faulting = [stack.frames for stack in stacks if stack.faulting]
    dispatch = next(filter(None, map(dispatch_of, faulting)), None)
    if stacks == report.stacks or dispatch is None:
        return report
    places = sorted(set(map(identity, faulting)))
    return report.replace(
        stacks=stacks, dispatch=dispatch, signature=signature(report.kind, *places)
    )
