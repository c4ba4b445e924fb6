"""Spells a bundle's workload as commands for stock iree-compile and iree-run-module."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from ireeharness.apple import targets
from ireeharness.commands.bundle.manifest import Manifest
from ireeharness.compiler import flags as compile_flags
from ireeharness.engines import sequence
from ireeharness.engines.select import prepare, resolve
from ireeharness.engines.tool import SEQUENCE_FLAGS, parameters_flag
from ireeharness.errors import CannotTest
from ireeharness.host import releases
from ireeharness.results.finding import Fault, Finding
from ireeharness.results.lane import Lane, Limits
from ireeharness.trials.sameness import in_compiler
from ireeharness.workload.binding import BoundCall
from ireeharness.workload.compare import tolerance_of
from ireeharness.workload.saving import Folder
from ireeharness.workload.spec import Workload
from ireeharness.workload.toml_file import WorkloadFile
from ireeharness.workload.values import NULL, Value


@dataclass
class Steps:
    """The stock commands. Each word is quoted for a shell, and `$out` is a scratch folder."""

    install: str
    compiles: list[str] = field(default_factory=list)
    run: str | None = None
    """Without its --device."""
    device: str = ""
    checks_results: bool = False
    obstacle: str | None = None


def steps(workload: Workload, file: WorkloadFile, manifest: Manifest, folder: Folder) -> Steps:
    """`file` describes `workload`, by the names that it has in `folder`."""
    lane = resolve(workload, _plain(manifest.settings.lane()))
    release = releases.get(lane.iree)
    result = Steps(_install(lane), device=lane.hal_driver)
    as_packed = replace(
        workload, compile_flags=(*file.compile_flags,), cpu_flags=(*file.cpu_flags,)
    )
    # The host's own linker settings are this machine's, and the embedded linker needs none.
    target_flags = targets.compile_settings(lane.target, "plain")[0] if lane.target else []
    modules = []
    for name in (*file.companions, file.program):
        if name.endswith(".vmfb"):
            modules.append(shlex.quote(name))
            continue
        with (folder.root / name).open("rb") as source:
            flags = compile_flags.choose(
                as_packed, lane, release, target_flags, source.read(1 << 20)
            )
        modules.append(_compile(result, name, flags))
    if manifest.finding and in_compiler(manifest.finding):
        return result
    try:
        # Only the calls are wanted, so a module that is too large to run here must not be refused.
        calls = prepare(workload, lane, Limits(memory=1 << 60)).calls
        sequencer = sequence.build(calls) if sequence.is_needed(calls) else None
    except (CannotTest, Fault) as error:
        result.obstacle = error.cause if isinstance(error, CannotTest) else error.finding.message
        return result
    function, inputs = calls[0].function.name, [i for i in calls[0].inputs if isinstance(i, Value)]
    if sequencer:
        (folder.root / "calls.mlir").write_text(sequencer.source)
        modules.append(_compile(result, "calls.mlir", SEQUENCE_FLAGS))
        function, inputs = sequence.FUNCTION, list(sequencer.inputs)
    expected = _expected(workload, calls, manifest.finding, folder)
    packed = [(scope, name) for scope, names in file.parameters.items() for name in names]
    packed += [
        (weights.scope, f"parameters/{weights.name}") for weights in manifest.missing_weights
    ]
    workers = [f"--task_topology_group_count={lane.workers}"] if lane.workers else []
    words = [
        *(parameters_flag(scope, Path(name)) for scope, name in packed),
        f"--function={function}",
        *(f"--input={folder.spell(value)}" for value in inputs),
        *expected,
        *compile_flags.override(file.run_flags, workers),
    ]
    result.run = _joined([*(f"--module={m}" for m in modules), *map(shlex.quote, words)])
    result.checks_results = bool(expected)
    return result


def _plain(lane: Lane) -> Lane:
    return msgspec.structs.replace(lane, sanitizer="plain", chaos=False, probe=False)


def _install(lane: Lane) -> str:
    versions = {"compiler": lane.iree, "runtime": lane.iree_runtime or lane.iree}
    return "pip install " + " ".join(
        f"iree-{'base-' * releases.get(version).at_least('2.9.0')}{part}=={version}"
        for part, version in versions.items()
    )


def _compile(result: Steps, name: str, flags: Sequence[str]) -> str:
    module = f'"$out/{name.partition(".")[0]}.vmfb"'
    result.compiles.append(
        _joined([f"iree-compile {name}", *map(shlex.quote, flags), f"-o {module}"])
    )
    return module


def _joined(words: Sequence[str]) -> str:
    return " \\\n    ".join(words)


def _expected(
    workload: Workload, calls: Sequence[BoundCall], finding: Finding | None, folder: Folder
) -> list[str]:
    """One flag for each result. The tool misreads integers from a .npy file, so they are raw."""
    due: list[Value | None] = []
    for call, bound in zip(workload.calls, calls, strict=True):
        due += [*call.expected, *[None] * (len(bound.function.results) - len(call.expected))]
    known = [value for value in due if value and value is not NULL]
    if not known:
        return []
    flags = [
        f"--expected_output={folder.spell(v, raw=True) if v and v is not NULL else '(ignored)'}"
        for v in due
    ]
    # The tool's thresholds are absolute, where ours grow with the value.
    error = float(finding.details.get("largest_error", 0)) if finding else 0
    for dtype in sorted({value.dtype for value in known} & {"f16", "f32", "f64"}):
        scale = max(_largest(value) for value in known if value.dtype == dtype)
        threshold = (workload.tolerance or tolerance_of(dtype)) * (1 + scale)
        flags.append(f"--expected_{dtype}_threshold={min(threshold, error / 2 or math.inf):.6g}")
    return flags


def _largest(value: Value) -> float:
    stored = value.array.flat[:1] if value.is_splat else value.array
    return float(np.abs(stored[np.isfinite(stored)]).max(initial=0))
