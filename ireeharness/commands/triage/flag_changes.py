"""The flags that experiments add to a lane, and the user's own, which they take away."""

import mmap
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.compiler import cpu, flags
from ireeharness.compiler.flags import NAMES_A_CPU, name_of, override
from ireeharness.compiler.tools import Ability, compiler_of
from ireeharness.engines import stock
from ireeharness.results import Lane
from ireeharness.workload import Workload

_CPU, _FEATURES = "--iree-llvmcpu-target-cpu", "--iree-llvmcpu-target-cpu-features"
_LEVEL = "--iree-opt-level"
_WORKERS = "--task_topology_group_count"
_MLIR_BYTECODE = b"ML\xefR"

# Each flag of an experiment is tried by itself.
_FIXED = {
    X.DEBUG_PARTITIONING: ["--iree-stream-partitioning-favor=debug"],
    X.DIRECT_COMMANDS: ["--iree-hal-indirect-command-buffers=false"],
    X.NO_MICROKERNELS: ["--iree-llvmcpu-enable-ukernels=none"],
    X.NO_CONST_EVAL: ["--iree-opt-const-eval=false"],
    X.SYSTEM_LINKING: ["--iree-llvmcpu-link-embedded=false"],
    X.NO_SIZE_LIMITS: [
        "--iree-llvmcpu-fail-on-large-vector=false",
        "--iree-llvmcpu-fail-on-out-of-bounds-stack-allocation=false",
    ],
    X.OTHER_LEVELS: [f"{_LEVEL}=O{level}" for level in range(4)],
}


def adding(experiment: X, workload: Workload, lane: Lane) -> list[Lane]:
    """Its lanes, less those that would change nothing and those whose flag this release lacks."""
    if experiment in (X.GENERIC_CPU, X.HOST_CPU):
        return _for_cpu("generic" if experiment is X.GENERIC_CPU else "host", workload, lane)
    given = flags.of_user(workload, lane)
    if not flags.value_of(given, name_of(_LEVEL)):
        given.append(f"{_LEVEL}=O0")
    known = _known_names(lane)
    wanted = _FIXED.get(experiment) or _for_widths(experiment is X.NARROW_64_BITS, workload, lane)
    return [
        _with(lane, [flag])
        for flag in wanted
        if flag not in given and (name_of(flag) in known or not known)
        if "llvmcpu" not in flag or lane.target_backend == "llvm-cpu"
    ]


def added(lane: Lane, to: Lane) -> list[str]:
    return [flag for flag in lane.compile_flags if flag not in to.compile_flags]


def _with(lane: Lane, more: Sequence[str]) -> Lane:
    return lane.replace(compile_flags=tuple(override(lane.compile_flags, more)))


def _known_names(lane: Lane) -> set[str]:
    """Empty for a compiler that does not list its flags."""
    return set(map(name_of, re.findall(r"(?m)^\s*(--iree-[\w-]+)", compiler_of(lane).flags_help())))


def _for_cpu(name: str, workload: Workload, lane: Lane) -> list[Lane]:
    if lane.target_backend != "llvm-cpu" or (name == "host" and (lane.target or lane.launcher)):
        return []
    more = [f"{_CPU}={name}"]
    if name == "host" and not compiler_of(lane).can(Ability.CPU_IMPLIES_FEATURES):
        more.append(f"{_FEATURES}=host")
    elif flags.value_of([*workload.cpu_flags, *flags.of_user(workload, lane)], name_of(_FEATURES)):
        more.append(f"{_FEATURES}=")
    other = _with(lane, more)
    before, after = (
        cpu.compiled_for(workload, each, flags.choose(workload, each, workload.program))
        for each in (lane, other)
    )
    return [] if before == after and not lane.target else [other]


def _for_widths(narrow: bool, workload: Workload, lane: Lane) -> list[str]:
    """Those that narrow, or else keep, a 64-bit type which the program has."""
    with (
        workload.program.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
    ):
        is_binary = text[: len(_MLIR_BYTECODE)] == _MLIR_BYTECODE
        used = [t for t in ("f64", "i64") if is_binary or text.find(f"{t}>".encode()) >= 0]
    if not used:
        return []
    narrowed = compiler_of(lane).demoted_types(flags.of_user(workload, lane))
    return [
        f"--{name}={'true' if narrow else 'false'}"
        for wide in used
        if narrow != (wide in narrowed)
        # Releases have had it under several prefixes. Today's comes first.
        for name in sorted(_known_names(lane), key=lambda name: ("-input-" not in name, name))
        if name.endswith(f"-demote-{wide}-to-{wide[0]}32")
    ]


def of_compiler(workload: Workload, lane: Lane) -> list[str]:
    """The user's flags for iree-compile, less those that only choose the lane's backend."""
    if workload.is_prebuilt or workload.is_executable:
        return []
    tuning = workload.cpu_flags if lane.target_backend == "llvm-cpu" else ()
    given = override(tuning, flags.of_user(workload, lane))

    def effective(workload: Workload, lane: Lane) -> set[str]:
        return set(flags.choose(workload, lane, workload.program))

    now = effective(workload, lane)
    return [
        flag
        for flag in dict.fromkeys(given)
        if effective(workload_without([flag], workload), lane_without([flag], workload, lane))
        != now
    ]


def of_runtime(workload: Workload, lane: Lane) -> list[str]:
    return [] if workload.is_executable else list(dict.fromkeys(stock.run_flags(workload, lane)))


def workload_without(removed: Collection[str], workload: Workload) -> Workload:
    """It is the same object if it has none of them."""
    fields = ("compile_flags", "cpu_flags", "run_flags")
    kept = [_less(getattr(workload, field), removed) for field in fields]
    if kept == [getattr(workload, field) for field in fields]:
        return workload
    return replace(workload, compile_flags=kept[0], cpu_flags=kept[1], run_flags=kept[2])


def lane_without(removed: Collection[str], workload: Workload, lane: Lane) -> Lane:
    """Without its last flag that names a CPU, it gets IREE's default and not ours, the host's."""
    lane = lane.replace(
        compile_flags=_less(lane.compile_flags, removed),
        run_flags=_less(lane.run_flags, removed),
        workers=None if f"{_WORKERS}={lane.workers}" in removed else lane.workers,
    )
    workload = workload_without(removed, workload)
    left = map(name_of, [*workload.cpu_flags, *flags.of_user(workload, lane)])
    named_one = NAMES_A_CPU.intersection(map(name_of, removed))
    if named_one and not NAMES_A_CPU.intersection(left) and not lane.target:
        return _with(lane, [f"{_CPU}=generic"]) if lane.target_backend == "llvm-cpu" else lane
    return lane


def _less(given: Sequence[str], removed: Collection[str]) -> tuple[str, ...]:
    """A flag that was overridden by one of them goes too, or it would take that one's place."""
    overridden = set(map(name_of, removed)) - {name_of(flag) for flag in given if flag in removed}
    return tuple(f for f in given if f not in removed and name_of(f) not in overridden)
