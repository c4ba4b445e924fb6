"""Tells the machine's trouble from IREE's: a full disk, a ulimit, or a signal from outside.

A child that meets one of these dies much as if it had a fault of its own. So before a failure is
called a finding, `require_none` looks for such a cause, and raises `MachineTrouble` if it sees one.
"""

import errno
import os
import re
import resource
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from ireeharness.errors import MachineTrouble
from ireeharness.units import format_size

# A disk with less than this has probably just refused someone a write.
_LEAST_ROOM = 256 << 10
# A process this near to its limit on memory may have been refused a thread or a heap: glibc asks
# for 128 MiB to make one.
_MEMORY_MARGIN = 160 << 20
_AT_START = 32 << 20
# A process that exhausts more than these has a leak or a runaway recursion of its own.
_FEW_FILES, _SMALL_STACK = 256, 4 << 20

_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGKILL)

_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded")
_TOO_LARGE = re.compile(r"File too large|File size limit exceeded")
_NO_MEMORY = re.compile(
    r"bad_alloc|out of memory|allocate memory|allocation.* failed"
    r"|(?:failed|unable) to (?:map|allocate)|MemoryError|RESOURCE_EXHAUSTED",
    re.IGNORECASE,
)
_NO_THREAD = re.compile(
    r"(?:pthread_create|thread creation) failed|can't start new thread"
    r"|(?:fork|what\(\)): +Resource temporarily unavailable"
)

_ULIMITS = {
    resource.RLIMIT_AS: ("-v", "address space"),
    resource.RLIMIT_DATA: ("-d", "data"),
    resource.RLIMIT_FSIZE: ("-f", "file size"),
    resource.RLIMIT_STACK: ("-s", "stack"),
    resource.RLIMIT_NOFILE: ("-n", "open files"),
    resource.RLIMIT_CPU: ("-t", "CPU seconds"),
}
_MEMORY_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_DATA)


class Failure(NamedTuple):
    """What is known of a child that has failed."""

    who: str
    output: str
    signal: int = 0
    """The one that ended it, unless we sent that."""
    cpu_seconds: float = 0.0
    address_space: int = 0
    """The most that it is known to have had or asked for."""
    data: int = 0
    """The same, of its private writable memory."""
    overflowed_stack: int = 0
    """The size of a stack that it ran out of."""


def require_none(failure: Failure, *folders: Path) -> None:
    """`folders` are where the child had its files."""
    if error := _ulimit_met(failure) or _refusal_in(failure.who, failure.output):
        raise error
    if failure.signal in _FROM_OUTSIDE:
        raise MachineTrouble(
            f"{failure.who} was ended by {signal.Signals(failure.signal).name}, from outside",
            "Look for what sent it, such as the system's out-of-memory killer, and run it again.",
        )
    require_room(*folders)


def is_memory_limited() -> bool:
    return any(map(_limit, _MEMORY_LIMITS))


def require_spare_memory(who: str) -> None:
    """For this process, once something in it has failed without saying why."""
    if error := _ulimit_met(_with_own_size(Failure(who, ""))):
        raise error


def fit_into_limits() -> None:
    """Before NumPy loads: its BLAS takes 40 MB a core, and if refused exits with a finding's 1."""
    if not is_memory_limited():
        return
    if error := _ulimit_met(Failure("ireeharness", "", address_space=_AT_START, data=_AT_START)):
        raise error
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def require_room(*folders: Path) -> None:
    """There, and where children's output goes. It tries a write, as quotas do not show in `df`."""
    for place in (*folders, Path(tempfile.gettempdir())):
        try:
            with tempfile.TemporaryFile(dir=place) as file:
                reserve(file, min(_LEAST_ROOM, _limit(resource.RLIMIT_FSIZE) or _LEAST_ROOM))
        except OSError as error:
            raise _cannot_write(f"{error.strerror} ({place})") from error


def reserve(file: IO[bytes], size: int) -> None:
    """Sizes a file that will be mapped. On a full disk, touching a hole in one gives SIGBUS."""
    if sys.platform == "linux":
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.truncate(size)


@contextmanager
def recognized() -> Iterator[None]:
    """Raises `MachineTrouble` in place of an exception that the machine caused in this process."""
    try:
        yield
    except (OSError, MemoryError, RuntimeError, ImportError, SystemError) as error:
        if cause := _behind(error):
            raise cause from error
        raise


def _behind(error: BaseException) -> MachineTrouble | None:
    who, text = "ireeharness", f"{type(error).__name__}: {error}"
    failure = Failure(who, text)
    if isinstance(error, ImportError | SystemError):  # as a library fails that is short of memory
        failure = _with_own_size(failure)
    if met := _ulimit_met(failure):
        return met
    if isinstance(error, OSError):
        cause = f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}"
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return _cannot_write(cause) if full else MachineTrouble(cause)
    if isinstance(error, MemoryError):
        return MachineTrouble(f"{who} ran out of memory", "Use a smaller size or a larger machine.")
    return _refusal_in(who, text)


def _with_own_size(failure: Failure) -> Failure:
    own = psutil.Process().memory_info()
    return failure._replace(address_space=own.vms, data=getattr(own, "data", 0))


def _ulimit_met(failure: Failure) -> MachineTrouble | None:
    output = failure.output
    for kind, (flag, noun) in _ULIMITS.items():
        if not (limit := _limit(kind)):
            continue
        amount = format_size(limit)
        if kind in _MEMORY_LIMITS:
            used = failure.address_space if kind == resource.RLIMIT_AS else failure.data
            refused = _NO_MEMORY.search(output) or _NO_THREAD.search(output)
            met = bool(refused) or (used > 0 and used + _MEMORY_MARGIN > limit)
        elif kind == resource.RLIMIT_FSIZE:
            met = failure.signal == signal.SIGXFSZ or bool(_TOO_LARGE.search(output))
        elif kind == resource.RLIMIT_STACK:
            met = limit < _SMALL_STACK and 0.9 * limit < failure.overflowed_stack < 1.1 * limit
        elif kind == resource.RLIMIT_NOFILE:
            met, amount = limit < _FEW_FILES and "Too many open files" in output, str(limit)
        else:
            killed = failure.signal == signal.SIGKILL and failure.cpu_seconds > limit / 2
            met, amount = killed or failure.signal == signal.SIGXCPU, str(limit)
        if met:
            return MachineTrouble(
                f"{failure.who} ran into this shell's limit on {noun}, which is {amount}",
                f"Raise `ulimit {flag}`.",
            )
    return None


def _refusal_in(who: str, output: str) -> MachineTrouble | None:
    if found := _NO_ROOM.search(output):
        return _cannot_write(f"{who} could not write a file: {found[0]}")
    if _NO_THREAD.search(output):
        return MachineTrouble(
            f"The system refused {who} a thread or a process",
            "Raise `ulimit -u`, or the container's limit on processes.",
        )
    return None


def _cannot_write(cause: str) -> MachineTrouble:
    return MachineTrouble(
        cause, "Make room, as with `ireeharness cache prune`, or move IREEHARNESS_CACHE and TMPDIR."
    )


def _limit(kind: int) -> int | None:
    soft = resource.getrlimit(kind)[0]
    return None if soft == resource.RLIM_INFINITY else soft
