"""Runs what is about to be packed, so that a bundle claims only what its own files did."""

import os
import shlex
import shutil
from pathlib import Path

from ireeharness.commands.bundle.manifest import SCRIPT, Manifest
from ireeharness.compiler.invoke import shell_safe_scratch
from ireeharness.errors import CannotTest
from ireeharness.host import child, releases
from ireeharness.progress import activity
from ireeharness.results import Finding, LaneResult
from ireeharness.trials.case import Case
from ireeharness.trials.sameness import across_releases
from ireeharness.trials.tracker import FailureTracker

_TRIALS, _SECONDS = 1000, 20.0
_MORE_TRIALS, _MORE_SECONDS = 19, 3.0
_SCRIPT_SECONDS = 60.0


def try_files(case: Case) -> tuple[LaneResult, Finding | None]:
    """Waits for the failure from its own seed on, and then measures how often it comes."""
    tracker = FailureTracker(case.limits, case.seed, across_releases)
    kind = case.finding.kind if case.finding else None
    try:
        first = tracker.find(case.workload, case.lane, _TRIALS, _SECONDS, kind)
    except CannotTest:
        if case.finding is None or tracker.last is None:
            raise
        first = None  # the report may be from a machine that can run this lane
    assert tracker.last is not None
    if first is None:
        return tracker.last, None
    result = first.result
    if first.finding.kind != "hang" and result.seconds < 2 * _SECONDS:
        tracker.expect(first.finding)
        trials = max(_MORE_TRIALS, 10 * result.trials)
        more = tracker.measure(case.workload, case.lane, trials, _MORE_SECONDS)
        result.trials += more.trials
        result.failures += more.failures
    return result, first.finding


def hang_seconds(finding: Finding | None, result: LaneResult) -> float:
    """A process that sleeps is known to hang at once. A busy one takes as long as it did here."""
    busy = finding and finding.kind == "hang" and finding.details.get("stopped") != "idle"
    return result.seconds if busy else 0.0


def try_script(root: Path, manifest: Manifest, seconds: float) -> tuple[bool | None, str]:
    """Runs repro.sh with nothing of ours on its PATH. Returns its answer and its last line."""
    settings, finding = manifest.settings, manifest.finding
    elsewhere = manifest.missing_parameters or settings.target
    if not finding or elsewhere or finding.kind == "memory-growth":
        return None, ""
    tools = {
        "iree-compile": releases.get(settings.iree),
        "iree-run-module": releases.get(settings.iree_runtime or settings.iree),
    }
    try:
        folders = [str(release.tool(name).parent) for name, release in tools.items()]
    except CannotTest:
        return None, ""
    # GNU timeout puts its command in a process group of its own, which would outlive a Ctrl-C.
    with shell_safe_scratch() as scratch, activity(f"Trying {SCRIPT} with stock tools"):
        timer = shutil.which("timeout") or shutil.which("gtimeout")
        if timer:
            (scratch / "timeout").write_text(
                f'#!/bin/sh\nexec {shlex.quote(timer)} --foreground "$@"\n'
            )
            (scratch / "timeout").chmod(0o700)
        path = os.pathsep.join([str(scratch), *folders, os.defpath])
        env = {"PATH": path, "TMPDIR": str(scratch), "TRIALS": "", "TIMEOUT": "", "STOCK_ONLY": "1"}
        ended = child.run(
            ["/bin/sh", root / SCRIPT], env=env, timeout=_SCRIPT_SECONDS + 3 * seconds
        )
    return {0: False, 1: True}.get(ended.returncode), ended.output.strip().rpartition("\n")[2]
