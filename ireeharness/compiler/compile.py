"""From a workload and a lane to the modules that the runtime loads."""

import json
import mmap
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ireeharness.apple import targets
from ireeharness.compiler import check_module
from ireeharness.compiler import flags as compile_flags
from ireeharness.compiler.invoke import Declined, invoke
from ireeharness.compiler.ir import flow
from ireeharness.compiler.ir.syntax import STDIN
from ireeharness.compiler.probe_plan import ProbePlan, plan
from ireeharness.compiler.tools import Compiler, compiler_of, require_used
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache, machine
from ireeharness.results import Fault, Lane, Limits
from ireeharness.toolchain import flags as sanitizer_flags
from ireeharness.workload import Workload, vmfb
from ireeharness.workload.spec import is_module

_MODULE = "module.vmfb"
_STATISTICS = "statistics.json"


@dataclass(frozen=True)
class Statistics:
    """What the compiler knows of a program's needs. Dynamic sizes count as zero."""

    state_bytes: int
    stateless: bool
    scratch_bytes: int
    """Summed over all submissions, though they need not be alive together."""
    submissions: int
    dispatches: int


@dataclass(frozen=True)
class Compiled:
    modules: tuple[Path, ...]
    """In the order of loading: the main program is the last."""
    contents: tuple[vmfb.Module, ...]
    folder: Path
    """Holds what the compiler dumped for the main program."""
    flags: tuple[str, ...]
    """What stock iree-compile needs to build the main program, less the probe's own flags."""
    probe: ProbePlan | None
    statistics: Statistics | None
    notes: tuple[str, ...]
    checker: Path | None = None
    """Our `check` module, to load before the others, if they have checks."""


class _Target(NamedTuple):
    """What a lane adds to the compilation of each program."""

    flags: list[str]
    env: dict[str, str]
    notes: list[str]
    probe: ProbePlan | None


def compile_workload(
    workload: Workload, lane: Lane, limits: Limits, stock: bool = False
) -> Compiled:
    """Raises `Fault` for a finding, and `Declined` if the compiler refuses.

    With `stock`, a sanitized module is IREE's own kind, which runs without the probe.
    """
    require_used(workload, lane)
    compiler = compiler_of(lane)
    given = " ".join(compile_flags.of_user(workload, lane))
    if not workload.is_prebuilt:
        sanitizer_flags.refuse_others(lane.sanitizer, {"--compile-flag": given})
    target_flags, env, notes, probe = _target(workload, lane, stock)
    modules, flags = [], []
    for program in workload.programs:
        if is_module(program):
            modules.append(program)
            continue
        flags = compile_flags.choose(workload, lane, program, target_flags)
        modules.append(compile_program(compiler, program, flags, limits, env, probe))
    contents = tuple(vmfb.read(module) for module in modules)
    prebuilt = workload.is_prebuilt
    for module, content in zip(modules, contents, strict=True):
        if prebuilt and content.backends and lane.target_backend not in content.backends:
            raise CannotTest(
                f"{module.name} was compiled for {' and '.join(content.backends)}, "
                f"not for {lane.target_backend}",
                "Give its MLIR source to run this lane.",
            )
    folder = modules[-1].parent
    statistics = None if prebuilt or workload.companions else _statistics(folder / _STATISTICS)
    if statistics and statistics.stateless and _may_have_variables(workload.program):
        statistics = replace(statistics, stateless=False)
    checker = _checker(compiler, contents, limits) if check_module.is_needed(contents) else None
    return Compiled(
        tuple(modules), contents, folder, tuple(flags), probe, statistics, tuple(notes), checker
    )


def _target(workload: Workload, lane: Lane, stock: bool) -> _Target:
    target_flags: list[str] = []
    env: dict[str, str] = {}
    notes: list[str] = []
    target = lane.target or targets.host_target()
    probe = None if stock and lane.sanitizer != "plain" else plan(workload, lane)
    if target and lane.target_backend == "llvm-cpu":
        probed = probe is not None and probe.kernels == "probed"
        target_flags, env, notes = targets.compile_settings(
            target, lane.sanitizer, probed=probed, is_host=not lane.target
        )
    elif probe is None and lane.target_backend == "llvm-cpu":
        target_flags = sanitizer_flags.for_kernels(lane.sanitizer)
    return _Target(target_flags, env, notes, probe)


def compile_as_stock(workload: Workload, lane: Lane, limits: Limits, program: Path) -> Path:
    """One program for the lane's backend and target, with no sanitizer and no probe."""
    flags, env = stock_settings(workload, lane, program)
    return compile_program(compiler_of(lane), program, flags, limits, env)


def stock_settings(
    workload: Workload, lane: Lane, program: Path
) -> tuple[list[str], dict[str, str]]:
    """The flags and the environment of `compile_as_stock`."""
    target = _target(workload, lane.replace(sanitizer="plain", probe=False), stock=True)
    return compile_flags.choose(workload, lane, program, target.flags), target.env


def _checker(compiler: Compiler, contents: Sequence[vmfb.Module], limits: Limits) -> Path:
    source = cache.store("checks", "check.mlir", check_module.source(contents).encode())
    try:
        return compile_program(compiler, source, check_module.FLAGS, limits)
    except (Declined, UsageError) as error:
        raise CannotTest(
            f"The program's checks cannot run on IREE {compiler.name}: {error.cause}",
            "Use a later release.",
        ) from error
    except Fault as fault:  # it says nothing of the user's program
        raise CannotTest(f"The check module did not compile: {fault.finding.message}") from fault


def compile_program(
    compiler: Compiler,
    program: Path,
    flags: Sequence[str],
    limits: Limits,
    env: Mapping[str, str] | None = None,
    probe: ProbePlan | None = None,
) -> Path:
    """The vmfb of one program under exactly these flags, and the probe's."""
    environment = {**(env or {}), **(probe.compile_env if probe else {})}

    def build(folder: Path) -> None:
        dumps = [
            "--iree-scheduling-dump-statistics-format=json",
            f"--iree-scheduling-dump-statistics-file={folder / _STATISTICS}",
        ]
        ours = compile_flags.override(flags, probe.compile_flags(folder) if probe else [])
        everything = [*compile_flags.override(dumps, ours), "-o", str(folder / _MODULE)]
        invoke(compiler, program, everything, environment, limits)
        if not (folder / _MODULE).exists():
            raise UsageError(
                "iree-compile ended without writing a module",
                "Leave out any flag that only makes it print something, such as --version.",
            )

    # A flag may name a file, such as a tuning spec, whose contents then count too.
    values = (flag.partition("=")[2] for flag in flags)
    named = [Path(value) for value in values if os.path.isfile(value)]  # noqa: PTH113 - any length
    host = machine.cpu().fingerprint if any(flag.endswith("=host") for flag in flags) else None
    key = cache.key(compiler.fingerprint, program, flags, named, env, host, probe and probe.key)
    backend = compile_flags.value_of(flags, *compile_flags.BACKEND_FLAGS)
    label = f"Compiling {program.name} for {backend} with IREE {compiler.name}"
    return cache.fetch("module", key, label, build) / _MODULE


def lower_to_flow(workload: Workload, lane: Lane, limits: Limits) -> flow.Program:
    """The main program, cut into the dispatches that this lane runs."""
    if workload.is_prebuilt:
        raise CannotTest("A compiled module cannot be taken apart", "Give its MLIR source.")
    compiler, flags = compiler_of(lane), compile_flags.choose(workload, lane, workload.program)
    flags += ["--compile-to=flow", "--mlir-print-local-scope"]

    def build(folder: Path) -> None:
        invoke(compiler, workload.program, [*flags, "-o", str(folder / "flow.mlir")], {}, limits)

    key = cache.key(compiler.fingerprint, workload.program, flags)
    folder = cache.fetch("flow", key, f"Finding the dispatches of {workload.name}", build)
    return flow.Program((folder / "flow.mlir").read_text())


def lower_to_vm(workload: Workload, lane: Lane, limits: Limits, program: Path) -> str:
    """The host code that this lane runs for one of the programs, with its source lines."""
    if is_module(program):
        raise CannotTest("A compiled module cannot be taken apart", "Give its MLIR source.")
    compiler, (target_flags, env, _, probe) = compiler_of(lane), _target(workload, lane, False)
    printing = ["--compile-to=vm", "--mlir-print-debuginfo", "--mlir-print-local-scope"]
    flags = compile_flags.choose(workload, lane, program, target_flags)
    flags = compile_flags.override(flags, [*printing, "--mlir-elide-elementsattrs-if-larger=8"])
    text = compile_program(compiler, program, flags, limits, env, probe).read_text(errors="replace")
    return text.replace(STDIN, str(program))


def _may_have_variables(program: Path) -> bool:
    """The compiler's statistics count only those that are tensors."""
    with program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return any(text.find(word) >= 0 for word in (b"mutable", b"global.store"))


def _statistics(path: Path) -> Statistics | None:
    try:
        totals = json.loads(path.read_text())["stream-aggregate"]
        variables, execution = totals["global"], totals["execution"]
        return Statistics(
            state_bytes=int(variables["variable-size"]) + int(variables["constant-size"]),
            stateless=variables["variable-count"] == 0,
            scratch_bytes=int(execution["transient-memory-size"]),
            submissions=execution["submission-count"],
            dispatches=execution["dispatch-count"],
        )
    except (OSError, ValueError, KeyError):  # old releases write nothing for a small program
        return None
