"""Turns the way that a child ended into a finding."""

from pathlib import Path

from ireeharness.diagnostics.dump import Dump
from ireeharness.diagnostics.frames import dispatch_of, identity, significant, site_of
from ireeharness.host import trouble
from ireeharness.host.child import Child, Ended, describe_exit
from ireeharness.host.watchdog import Watchdog
from ireeharness.results import Details, Finding, Kind, Site
from ireeharness.results.signature import signature
from ireeharness.units import format_size

HANGS = ("timeout", "idle", "stuck")

UNFINISHED = {
    "slow": "It was still making progress after a very long time. Give --timeout to wait longer.",
    "starved": "It was suspended, or starved of CPU time, for a very long time.",
    "budget": "The time budget ended before it did.",
}
"""The stops that are no fault, with the reason for the skip."""


def require_own_fault(
    child: Child,
    who: str,
    output: str,
    folder: Path,
    ended: Ended | None = None,
    dump: Dump | None = None,
    requested: int = 0,
) -> None:
    """Raises `MachineTrouble` if the machine explains why the child failed.

    It may still be running. `requested` is the size of the largest allocation that it tried.
    """
    failure = child.failure(who, output, ended)
    mapped, writable = dump.mapped if dump else (0, 0)
    failure = failure._replace(
        address_space=max(failure.address_space, mapped) + requested,
        data=max(failure.data, writable) + requested,
        overflowed_stack=dump.overflow[1] if dump and dump.overflow else 0,
    )
    trouble.require_none(failure, folder)


def crash(ended: Ended, dump: Dump | None, who: str, dispatch: str | None = None) -> Finding:
    """`dispatch` is the kernel that the faulting thread is known to have been running."""
    name = describe_exit(ended.returncode if ended.returncode < 0 or not dump else -dump.signal)
    stacks = dump.stacks if dump else ()
    faulting = next((stack for stack in stacks if stack.faulting), None)
    frames = faulting.frames if faulting else ()
    dispatch = dispatch or dispatch_of(frames)
    loaded = bool(dump and faulting and faulting.title in dump.in_loaded_code)
    site: Site = "kernel" if dispatch or loaded else site_of(frames)
    kind: Kind = "crash"
    details: Details = {}
    message = f"{who} died of {name}" if name.startswith("SIG") else f"{who} ended with {name}"
    if dump and dump.overflow:
        needed, size = dump.overflow
        kind, details = "stack-overflow", {"stack_needed": needed, "stack_size": size}
        message = f"{who} needed {format_size(needed)} of a {format_size(size)} stack"
    elif dump and dump.address is not None:
        message += f" at address {dump.address:#x}"
    elif name == "SIGKILL":
        message += ", perhaps from the system's out-of-memory killer"
    if faulting:
        message += f", on thread {faulting.title}"
    place = dispatch or ("a kernel" if site == "kernel" else identity(frames))
    return Finding(
        kind=kind,
        message=message,
        signature=signature(kind, name if kind == "crash" else None, place),
        site=site,
        dispatch=dispatch,
        signal=name if name.startswith("SIG") else None,
        address=dump.address if dump else None,
        thread=faulting.title if faulting else None,
        stacks=stacks,
        details=details,
    )


def hang(
    ended: Ended, dump: Dump | None, who: str, watchdog: Watchdog, dispatch: str | None = None
) -> Finding:
    """`dispatch` is a kernel that is known to have been running."""
    seconds = watchdog.seconds_in_call
    if ended.stopped == "idle":
        message = (
            f"{who} made no progress for {watchdog.idle_seconds:g} s, with every thread asleep"
        )
    elif ended.stopped == "stuck":
        usual = watchdog.pace.longest
        than = f"the {usual:.2g} s of a whole trial" if usual else "the program's size explains"
        message = (
            f"{who} ran for {seconds:.{0 if seconds >= 10 else 1}f} s without progress, far longer "
            f"than {than} (give --timeout to wait longer)"
        )
    else:
        message = f"{who} did not finish within the timeout of {watchdog.timeout:g} s"
        if watchdog.was_progressing:
            message += ", though it was still finishing workgroups"
    stacks = dump.stacks if dump else ()
    dispatch = dispatch or next(filter(None, (dispatch_of(s.frames) for s in stacks)), None)
    in_kernel = bool(dispatch or (dump and dump.in_loaded_code))
    sites = {site_of(stack.frames) for stack in stacks if significant(stack.frames)}
    outside: Site = "runtime" if sites & {"runtime", "scheduler"} else "unknown"
    return Finding(
        kind="hang",
        message=message,
        # Where the threads happen to be varies from run to run, so it is no part of this.
        signature=signature("hang", who),
        site="kernel" if in_kernel else outside,
        dispatch=dispatch,
        stacks=stacks,
        details={"stopped": ended.stopped or "", "progressing": int(watchdog.was_progressing)},
    )


def too_large(who: str, needed: int, limit: int, site: Site = "unknown") -> Finding:
    return Finding(
        kind="memory-limit",
        message=(
            f"{who} needs at least {format_size(needed)} ({needed / 1e9:,.1f} GB) of memory, "
            f"and {format_size(limit)} is available to it"
        ),
        signature=signature("memory-limit", "compiler" if site == "compiler" else None),
        site=site,
        details={"needed": needed, "limit": limit},
    )


def refused_allocation(status: str, limit: int) -> Finding:
    """For an allocation that failed without saying how large it was."""
    return Finding(
        kind="memory-limit",
        message=f"The module needs more than the {format_size(limit)} that is available: {status}",
        signature=signature("memory-limit"),
        details={"limit": limit},
    )
