"""Decides what kind of fault a signal and the stacks at that moment show."""

import re
from collections import Counter
from dataclasses import replace

from ireeharness.diagnostics.frames import identity, is_null, site_of
from ireeharness.diagnostics.logs.draft import Draft, Trace
from ireeharness.results import Frame

# A function this often on a stack that cannot be read has run out of stack. So has one that is
# there a thousand times at a fault: no traversal in IREE goes so deep.
_RECURSION = 16
_RUNAWAY_RECURSION = 1000
# How far below the top a waiting thread shows that it waits: past `syscall` and its wrappers.
_WAIT_DEPTH = 3

_EXCEPTIONS = {
    "EXC_BAD_ACCESS": "SIGSEGV",
    "EXC_BAD_INSTRUCTION": "SIGILL",
    "EXC_ARITHMETIC": "SIGFPE",
    "EXC_BREAKPOINT": "SIGTRAP",
    "EXC_CRASH": "SIGABRT",
}
_FROM_OUTSIDE = ("SIGINT", "SIGSTOP", "SIGTSTP", "SIGTERM", "SIGQUIT", "SIGALRM")
_WAITING = re.compile(r"wait|futex|poll|select$|sleep|join|psynch|kevent|mach_msg")
_ABORTING = re.compile(r"(?:__GI_|_+)?(?:abort|assert_fail|assert_rtn)$")


def signal_of_exception(exception: str) -> str:
    """The signal that a Mach exception usually becomes."""
    return _EXCEPTIONS.get(exception, exception)


def stopped(
    line: int, tool: str, signal: str | None, traces: list[Trace], stack_unreadable: bool = False
) -> Draft:
    """The report of a program that stood still with these stacks, for a reason that may be lost."""
    if signal is None:
        aborting = [t for t in traces if any(_ABORTING.match(f.function or "") for f in t.frames)]
        if aborting:
            signal = "SIGABRT"
            for trace in traces:
                trace.faulting = trace is aborting[0]
    if signal in _FROM_OUTSIDE or (signal is None and all(map(_waits, traces))):
        return _hang(line, tool, signal, traces)
    if signal is None:
        message = "A backtrace, without the line that says why the program stopped"
        return Draft(line, tool, "error", message, "backtrace", traces=traces)
    frames = next((trace.frames for trace in traces if trace.faulting), [])
    if signal in ("SIGSEGV", "SIGBUS") and _out_of_stack(frames, stack_unreadable):
        message = f"The stack overflowed ({signal})"
        return Draft(line, tool, "stack-overflow", message, signal=signal, traces=traces)
    if _in_embedded_kernel(traces):
        message = f"{signal} on a worker, in code outside every library, as an embedded kernel is"
        draft = Draft(line, tool, "crash", message, signal, signal=signal, traces=traces)
        return replace(draft, place="kernel", site="kernel")
    place = identity(frames).partition(" < ")[0]
    message = f"{signal} in {place}" if place else f"The program died of {signal}"
    return Draft(line, tool, "crash", message, signal, signal=signal, traces=traces)


def _hang(line: int, tool: str, signal: str | None, traces: list[Trace]) -> Draft:
    # The signal lands on any thread. The one to look at is a busy one, and a kernel's above all.
    busy = [trace for trace in traces if not _waits(trace)]
    busy.sort(key=lambda trace: site_of(trace.frames) != "kernel")
    if busy:
        for trace in traces:
            trace.faulting = trace is busy[0]
    elif traces and not any(trace.faulting for trace in traces):
        traces[-1].faulting = True  # gdb lists the main thread last
    state = "every thread shown was waiting" if traces and not busy else "it was still running"
    message = f"The program was stopped{f' by {signal}' if signal else ''} while {state}"
    return Draft(line, tool, "hang", message, signal=signal, traces=traces)


def _waits(trace: Trace) -> bool:
    return any(_WAITING.search(frame.function or "") for frame in trace.frames[:_WAIT_DEPTH])


def _in_embedded_kernel(traces: list[Trace]) -> bool:
    """IREE's own ELF loader is unknown to debuggers, which can neither name nor unwind its code."""
    culprit = next((trace for trace in traces if trace.faulting and trace.frames), None)
    if culprit is None or not culprit.title.startswith("iree-worker"):
        return False
    nameless = not any(frame.function or frame.module for frame in culprit.frames)
    has_symbols = any((f.function or "").startswith("iree_") for t in traces for f in t.frames)
    return nameless and has_symbols and not is_null(culprit.frames[0])


def _out_of_stack(frames: list[Frame], stack_unreadable: bool) -> bool:
    if frames and "chkstk" in (frames[0].function or ""):  # Darwin's probe of a large frame
        return True
    depth = max(Counter(frame.function for frame in frames if frame.function).values(), default=0)
    return depth >= (_RECURSION if stack_unreadable else _RUNAWAY_RECURSION)
