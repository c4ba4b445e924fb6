"""Spells a workload's expected results, and how closely they must be met, for iree-run-module."""

import math
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from ireeharness.commands.bundle.manifest import Manifest
from ireeharness.errors import CannotTest
from ireeharness.host import child, releases
from ireeharness.results import Finding
from ireeharness.trials import judge
from ireeharness.workload import NULL, Value, Workload
from ireeharness.workload.binding import BoundCall
from ireeharness.workload.saving import Folder
from ireeharness.workload.thresholds import FLAGS

_RELATIVE = "--expected_rtol"


def expected_flags(
    workload: Workload,
    calls: Sequence[BoundCall],
    findings: Sequence[Finding],
    folder: Folder,
    manifest: Manifest,
) -> list[str]:
    """One flag for each result, and then the thresholds. None at all if no result is checked.

    The tool cannot tell a legal difference from a fault, so it gets a computed result only where
    ours was found to be wrong. It misreads integers from a .npy file, so the files are raw.
    """
    wrong = [
        f for f in findings if f.kind == "wrong-result" and f.details.get("against") != "trials"
    ]
    shown = {(finding.call, finding.details.get("output")) for finding in wrong}
    left_out = {weights.place for weights in manifest.missing_values}
    flags, checked = [], []
    for index, (call, bound) in enumerate(zip(workload.calls, calls, strict=True)):
        for number, (due, _) in enumerate(zip_longest(call.expected, bound.function.results)):
            computed = bool(call.computed_by(number))
            wanted = due is not NULL and (not computed or (index, number) in shown)
            if not (due and wanted) or (left_out and (folder.file_of(due) or "") in left_out):
                flags.append("--expected_output=(ignored)")
            else:
                flags.append(f"--expected_output={folder.spell(due, raw=True)}")
                checked.append((due, computed))
    if not checked:
        return []
    known = _known_flags(manifest)
    error = min((f.details.get("largest_error") or math.inf for f in wrong), default=math.inf)
    thresholds = workload.thresholds or _like_ours(workload, checked, error, _RELATIVE in known)
    return [*flags, *(flag for flag in thresholds if flag.partition("=")[0] in known)]


def _like_ours(
    workload: Workload, checked: Sequence[tuple[Value, bool]], error: float, has_relative: bool
) -> list[str]:
    """Our tolerance is both absolute and relative. The tool has one relative one for all types.

    Where that cannot say the same, an absolute threshold stands for both, though never one so large
    that it would hide the `error` that was seen.
    """
    ours = [(due, judge.tolerance(workload, due.dtype, computed)) for due, computed in checked]
    floats = [(due, allowed) for due, allowed in ours if _flag(due) in FLAGS]
    tolerances = {allowed for _, allowed in floats}
    if has_relative and len(tolerances) == 1 and not any(computed for _, computed in checked):
        names = [*dict.fromkeys(_flag(due) for due, _ in floats), _RELATIVE]
        return [f"{name}={max(tolerances)}" for name in names]
    absolute = dict[str, float]()
    for due, allowed in floats:
        threshold = min(allowed * (1 + _largest(due)), error / 2)
        absolute[_flag(due)] = max(threshold, absolute.get(_flag(due), 0))
    flags = [f"{name}={threshold:.6g}" for name, threshold in sorted(absolute.items())]
    return [*flags, f"{_RELATIVE}=0"] if flags else []


def _flag(value: Value) -> str:
    return f"--expected_{value.dtype}_threshold"


def _largest(value: Value) -> float:
    stored = value.array.flat[:1] if value.is_splat else value.array
    return float(np.abs(stored[np.isfinite(stored)]).max(initial=0))


def _known_flags(manifest: Manifest) -> list[str]:
    """An older release's tool refuses the newer of these flags."""
    release = releases.get(manifest.settings.iree_runtime or manifest.settings.iree)
    try:
        listing = child.run([release.tool("iree-run-module"), "--help"]).output
    except CannotTest:
        return list(FLAGS)
    return [name for name in FLAGS if f"{name}=" in listing]
