"""Chooses iree-compile's flags for a lane and a release."""

import functools
import re
import shutil
from collections.abc import Iterable, Sequence

from ireeharness.host import child
from ireeharness.host.releases import Release
from ireeharness.results.lane import Lane, Sanitizer
from ireeharness.workload.spec import Workload

BACKEND_FLAGS = ("iree-hal-target-backends", "iree-hal-local-target-device-backends")
_NAMES_A_CPU = {f"iree-llvmcpu-target-{part}" for part in ("cpu", "cpu-features", "triple")}

# The newest architecture that the compiler accepts for every newer GPU too: it refuses sm_90.
_NEWEST_CUDA_TARGET = 80


def name_of(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0].replace("iree-llvm-", "iree-llvmcpu-")


def value_of(flags: Iterable[str], *names: str) -> str | None:
    values = [flag.partition("=")[2] for flag in flags if name_of(flag) in names]
    return values[-1] if values else None


def override(flags: Sequence[str], stronger: Sequence[str]) -> list[str]:
    """Both lists, without those of `flags` that `stronger` sets too."""
    replaced = {name_of(flag) for flag in stronger}
    return [flag for flag in flags if name_of(flag) not in replaced] + list(stronger)


def choose(
    workload: Workload, lane: Lane, release: Release, target_flags: Sequence[str], source: bytes
) -> list[str]:
    """`target_flags` are those of a cross-compilation target. `source` is the program's start."""
    backend = lane.target_backend
    users = override(workload.compile_flags, lane.compile_flags)
    # The lane decides the backend, or flags pasted from a report would pin every lane to one.
    users = [f for f in users if name_of(f) not in (*BACKEND_FLAGS, "iree-hal-target-device")]
    ours = [f"--iree-hal-target-backends={backend}"]
    if backend == "llvm-cpu":
        ours += [*workload.cpu_flags, *target_flags]
        if not _NAMES_A_CPU & {name_of(flag) for flag in (*users, *target_flags)}:
            ours.append("--iree-llvmcpu-target-cpu=host")
            if not release.at_least("20231004.665"):  # naming the CPU did not yet imply these
                ours.append("--iree-llvmcpu-target-cpu-features=host")
    elif backend == "cuda" and (target := _cuda_target()):
        ours.append(f"--iree-cuda-target={target}")
    if not release.at_least("20230815.614") and re.search(rb"\b(?:stable|m|c)hlo\b", source):
        ours.append("--iree-input-type=mhlo")
    return [_spelled_for(release, flag) for flag in override(ours, users)]


def stock_sanitizer(sanitizer: Sanitizer) -> list[str]:
    """IREE's own flags for a sanitized module."""
    if sanitizer == "plain":
        return []
    name = {"asan": "address", "tsan": "thread"}[sanitizer]
    return ["--iree-llvmcpu-link-embedded=false", f"--iree-llvmcpu-sanitize={name}"]


def _spelled_for(release: Release, flag: str) -> str:
    prefix = "--iree-llvmcpu-" if release.at_least("20230404.479") else "--iree-llvm-"
    return re.sub(r"^--?iree-llvm(?:cpu)?-", prefix, flag)


@functools.cache
def _cuda_target() -> str | None:
    if not (tool := shutil.which("nvidia-smi")):
        return None
    ended = child.run([tool, "--query-gpu=compute_cap", "--format=csv,noheader"], timeout=20)
    match = re.match(r"(\d+)\.(\d)", ended.output)
    return f"sm_{min(int(match[1] + match[2]), _NEWEST_CUDA_TARGET)}" if match else None
