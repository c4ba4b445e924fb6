"""Spells a bundle's workload as commands for stock iree-compile and iree-run-module."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np

from ireeharness.apple import targets
from ireeharness.commands.bundle.manifest import Manifest
from ireeharness.compiler import flags as compile_flags
from ireeharness.engines import sequence, stock
from ireeharness.engines.select import prepare, resolve
from ireeharness.errors import CannotTest
from ireeharness.host import releases
from ireeharness.results import Fault, Finding, Limits
from ireeharness.trials import judge
from ireeharness.workload import NULL, Value, Workload
from ireeharness.workload.binding import BoundCall
from ireeharness.workload.saving import Folder
from ireeharness.workload.spec import is_module
from ireeharness.workload.toml_file import WorkloadFile

_OUT = "\0"
"""Stands for the scratch folder until a word is quoted. No flag or name can hold it."""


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


def spell_steps(
    workload: Workload,
    file: WorkloadFile,
    manifest: Manifest,
    folder: Folder,
    findings: Sequence[Finding],
) -> Steps:
    """`file` describes `workload` by the names that it has in `folder`, and `findings` are its."""
    plain = manifest.settings.lane().replace(sanitizer="plain", chaos=False, probe=False)
    lane = resolve(workload, plain)
    versions: dict[releases.Part, str | None] = {
        "compiler": lane.iree,
        "runtime": lane.iree_runtime,
    }
    wheels = (releases.get(v or lane.iree).requirement(part) for part, v in versions.items())
    result = Steps(f"pip install {' '.join(wheels)}", device=lane.hal_driver)
    flags = {name: (*getattr(file, name),) for name in ("compile_flags", "cpu_flags", "run_flags")}
    as_packed = replace(workload, **flags)  # type: ignore[arg-type]
    # The host's own linker settings are this machine's, and the embedded linker needs none.
    target_flags = targets.compile_settings(lane.target, "plain")[0] if lane.target else []
    modules = [
        name
        if is_module(path := folder.root / name)
        else _compile(result, name, compile_flags.choose(as_packed, lane, path, target_flags))
        for name in (*file.companions, file.program)
    ]
    if manifest.finding and manifest.finding.in_compiler:
        return result
    try:
        # Only the calls are wanted, so a module that is too large to run here must not be refused.
        calls = prepare(workload, lane, Limits(memory=1 << 60)).calls
        call = sequence.as_one(calls)
    except (CannotTest, Fault) as error:
        result.obstacle = error.cause if isinstance(error, CannotTest) else error.finding.message
        return result
    if call.source:
        (folder.root / "calls.mlir").write_text(call.source)
        modules.append(_compile(result, "calls.mlir", sequence.FLAGS))
    seen = [*filter(None, [manifest.finding]), *findings]
    expected = _expected(workload, calls, seen, folder)
    packed = [(scope, name) for scope, names in file.parameters.items() for name in names]
    packed += [(left.scope, f"parameters/{left.name}") for left in manifest.missing_weights]
    inputs = [folder.spell(value) for value in call.inputs]
    more = [*expected, *stock.run_flags(as_packed, lane)]
    result.run = _for_shell(stock.run_arguments(None, modules, packed, call.function, inputs, more))
    result.checks_results = bool(expected)
    return result


def _compile(result: Steps, name: str, flags: Sequence[str]) -> str:
    module = f"{_OUT}{name.partition('.')[0]}.vmfb"
    result.compiles.append(_for_shell(stock.compile_command(name, flags, module)))
    return module


def _for_shell(words: Sequence[str]) -> str:
    """Quoted, with a line for each flag."""
    text = ""
    for word in words:
        head, scratch, name = word.partition(_OUT)
        text += " \\\n    " if word.startswith("-") else " "
        text += f'{head}"$out/{name}"' if scratch else shlex.quote(word)
    return text.lstrip(" \\\n")


def _expected(
    workload: Workload, calls: Sequence[BoundCall], findings: Sequence[Finding], folder: Folder
) -> list[str]:
    """One flag for each result. The tool misreads integers from a .npy file, so they are raw.

    It cannot tell a legal difference from a fault, so it gets a computed result only where ours
    was found to be wrong.
    """
    wrong = [
        f for f in findings if f.kind == "wrong-result" and f.details.get("against") != "trials"
    ]
    shown = {(finding.call, finding.details.get("output")) for finding in wrong}
    flags, thresholds = [], dict[str, float]()
    for index, (call, bound) in enumerate(zip(workload.calls, calls, strict=True)):
        for number, (due, _) in enumerate(zip_longest(call.expected, bound.function.results)):
            computed = bool(call.computed_by(number))
            if due in (None, NULL) or (computed and (index, number) not in shown):
                flags.append("--expected_output=(ignored)")
                continue
            flags.append(f"--expected_output={folder.spell(due, raw=True)}")
            # The tool's thresholds are absolute, where ours grow with the value.
            allowed = judge.tolerance(workload, due.dtype, computed) * (1 + _largest(due))
            thresholds[due.dtype] = max(allowed, thresholds.get(due.dtype, 0))
    half_the_error = findings[0].details.get("largest_error", 0) / 2 if findings else 0
    for dtype in sorted(thresholds.keys() & {"f16", "f32", "f64"}):
        threshold = min(thresholds[dtype], half_the_error or math.inf)
        flags.append(f"--expected_{dtype}_threshold={threshold:.6g}")
    return flags if thresholds else []


def _largest(value: Value) -> float:
    stored = value.array.flat[:1] if value.is_splat else value.array
    return float(np.abs(stored[np.isfinite(stored)]).max(initial=0))
