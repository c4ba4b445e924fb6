"""Chooses iree-compile's flags for a lane and its compiler."""

import functools
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from ireeharness.compiler import devices
from ireeharness.compiler.tools import Ability, compiler_of
from ireeharness.host import child
from ireeharness.results import Lane
from ireeharness.workload import Workload

BACKEND_FLAGS = (devices.BACKENDS, devices.LOCAL_BACKENDS)
NAMES_A_CPU = {f"iree-llvmcpu-target-{part}" for part in ("cpu", "cpu-features", "triple")}

# The newest architecture that the compiler accepts for every newer GPU too: it refuses sm_90.
_NEWEST_CUDA_TARGET = 80
_SNIFFED_BYTES = 1 << 20  # enough of a program to see its dialect


def name_of(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0].replace("iree-llvm-", "iree-llvmcpu-")


def value_of(flags: Iterable[str], *names: str) -> str | None:
    values = [flag.partition("=")[2] for flag in flags if name_of(flag) in names]
    return values[-1] if values else None


def override(flags: Sequence[str], stronger: Sequence[str]) -> list[str]:
    """Both lists, without those of `flags` that `stronger` sets too."""
    replaced = {name_of(flag) for flag in stronger}
    return [flag for flag in flags if name_of(flag) not in replaced] + list(stronger)


def of_user(workload: Workload, lane: Lane) -> list[str]:
    return override(workload.compile_flags, lane.compile_flags)


def choose(
    workload: Workload, lane: Lane, program: Path, target_flags: Sequence[str] = ()
) -> list[str]:
    """For one of the workload's programs. `target_flags` are from `targets.compile_settings`."""
    backend, compiler = lane.target_backend, compiler_of(lane)
    # The lane decides the backend, or flags pasted from a report would pin every lane to one.
    given = of_user(workload, lane)
    inlined = backend == "vmvx" and devices.execution_model(given) == "inline-static"
    spelled = "vmvx-inline" if inlined else backend
    if devices.are_laid_out(given):
        pinning: tuple[str, ...] = BACKEND_FLAGS
        local = spelled if backend in devices.CPU_BACKENDS else value_of(given, *BACKEND_FLAGS)
        ours = [f"--{devices.LOCAL_BACKENDS}={local or 'llvm-cpu'}"]
    else:
        pinning, ours = (*BACKEND_FLAGS, devices.DEVICE), [f"--{devices.BACKENDS}={spelled}"]
    users = [flag for flag in given if name_of(flag) not in pinning]
    if backend == "llvm-cpu":
        ours += [*workload.cpu_flags, *target_flags]
        is_fixed = value_of(target_flags, "iree-llvmcpu-target-cpu")
        if not (is_fixed or NAMES_A_CPU & {name_of(flag) for flag in users}):
            ours.append("--iree-llvmcpu-target-cpu=host")
            if not compiler.can(Ability.CPU_IMPLIES_FEATURES):
                ours.append("--iree-llvmcpu-target-cpu-features=host")
    elif backend == "cuda" and (target := _cuda_target()):
        ours.append(f"--iree-cuda-target={target}")
    if not compiler.can(Ability.DETECTS_INPUT_TYPE) and _is_hlo(program):
        ours.append("--iree-input-type=mhlo")
    prefix = "--iree-llvmcpu-" if compiler.can(Ability.LLVMCPU_FLAGS) else "--iree-llvm-"
    return [re.sub(r"^--?iree-llvm(?:cpu)?-", prefix, flag) for flag in override(ours, users)]


def _is_hlo(program: Path) -> bool:
    with program.open("rb") as file:
        return bool(re.search(rb"\b(?:stable|m|c)hlo\b", file.read(_SNIFFED_BYTES)))


@functools.cache
def _cuda_target() -> str | None:
    if not (tool := shutil.which("nvidia-smi")):
        return None
    ended = child.run([tool, "--query-gpu=compute_cap", "--format=csv,noheader"], timeout=20)
    match = re.match(r"(\d+)\.(\d)", ended.output)
    return f"sm_{min(int(match[1] + match[2]), _NEWEST_CUDA_TARGET)}" if match else None
