"""What this machine has to offer."""

import functools
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# A child's memory is sampled, so it can pass its limit by what it touches between two samples.
# This share of the free memory leaves room for that before the kernel's OOM killer acts.
_USABLE_SHARE = 0.9

_SYSCTL = "/usr/sbin/sysctl"  # which is not on every PATH
_CPUINFO = Path("/proc/cpuinfo")
_CPU_FIELD = re.compile(r"(?m)^(model name|flags|Features|CPU implementer|CPU part)\s*: (.*)")


class Processor(NamedTuple):
    name: str
    """Empty if the system does not say."""
    fingerprint: str
    """Tells machines apart that share a cache."""


@functools.cache
def cpu() -> Processor:
    try:
        if sys.platform == "darwin":
            asked = [_SYSCTL, "-n", "machdep.cpu.brand_string"]
            name = subprocess.check_output(asked, text=True, stderr=subprocess.DEVNULL).strip()
            return Processor(name, name)
        first = _CPUINFO.read_text().partition("\n\n")[0]
    except (OSError, subprocess.CalledProcessError):
        return Processor("", "")
    fields = dict(_CPU_FIELD.findall(first))
    # Linux on Arm has only the numbers of the maker and of the design.
    numbers = ", ".join(f"{name} {value}" for name, value in fields.items() if "CPU" in name)
    return Processor(fields.get("model name", numbers), " ".join(fields.values()))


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
