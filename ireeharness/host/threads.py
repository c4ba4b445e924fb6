"""Says how many threads of another process are awake: running, or kept from running."""

import ctypes
import struct
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
_AWAKE = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP, *_STOPPED)

# `struct proc_taskinfo` of Darwin's <sys/proc_info.h>, of which we read `pti_numrunning`.
_PROC_PIDTASKINFO, _TASK_INFO = 4, struct.Struct("88xi4x")

# Several ticks of the coarsest CPU clock. A thread that only wakes to look at the time uses far
# less than this share of it.
_LOOK_SECONDS, _QUIET_SHARE = 0.1, 0.25


def awake(processes: Sequence[psutil.Process]) -> int:
    """The threads that run, or wait for a core or to be continued; on Linux, for the disk too."""
    count = 0
    for process in processes:
        with suppress(psutil.Error):
            count += _awake_on_linux(process) if psutil.LINUX else _awake_on_darwin(process)
    return count


def are_asleep(processes: Sequence[psutil.Process]) -> bool:
    """Darwin may keep its count from us, so there they must also use no CPU for a moment."""
    return not awake(processes) and (psutil.LINUX or _stay_quiet(processes))


def _awake_on_linux(process: psutil.Process) -> int:
    count = 0
    for thread in process.threads():
        with suppress(psutil.Error):
            count += psutil.Process(thread.id).status() in _AWAKE
    return count


def _awake_on_darwin(process: psutil.Process) -> int:
    """There the status is "running" for every process that is not stopped, asleep or not."""
    if process.status() in _STOPPED:
        return 1
    info = ctypes.create_string_buffer(_TASK_INFO.size)  # stays zero if the call is refused
    if ask := getattr(ctypes.CDLL(None), "proc_pidinfo", None):
        ask(process.pid, _PROC_PIDTASKINFO, ctypes.c_uint64(0), info, _TASK_INFO.size)
    return int(_TASK_INFO.unpack(info)[0])


def _stay_quiet(processes: Sequence[psutil.Process]) -> bool:
    before = _cpu_seconds(processes)
    time.sleep(_LOOK_SECONDS)
    return abs(_cpu_seconds(processes) - before) < _LOOK_SECONDS * _QUIET_SHARE


def _cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    seconds = 0.0
    for process in processes:
        with suppress(psutil.Error):  # as for a zombie, on Darwin
            seconds += sum(process.cpu_times()[:2])
    return seconds
