"""What this machine has to offer."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# A child's memory is sampled, so it can pass its limit by what it touches between two samples.
# This share of the free memory leaves room for that before the kernel's OOM killer acts.
_USABLE_SHARE = 0.9


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_memory() -> int:
    """The bytes that one child may take, given the machine and any container around us."""
    return int(min([psutil.virtual_memory().available, *_cgroup_headroom()]) * _USABLE_SHARE)


def _cgroup_headroom() -> Iterator[int]:
    try:
        groups = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return
    for _, controllers, name in groups:
        if controllers == "":
            root, limit_file, in_use = "/sys/fs/cgroup", "memory.max", "anon"
        elif "memory" in controllers.split(","):
            root, limit_file, in_use = "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"
        else:
            continue
        for group in (Path(name), *Path(name).parents):
            folder = Path(f"{root}{group}")
            with suppress(OSError, ValueError, KeyError):  # absent, or "max"
                limit = int((folder / limit_file).read_text())
                lines = (folder / "memory.stat").read_text().splitlines()
                yield max(0, limit - int(dict(line.split() for line in lines)[in_use]))
