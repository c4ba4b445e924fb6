"""`replay`: checks a bundle, says what it would run and, with consent, runs it."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ireeharness.commands.bundle import archive
from ireeharness.commands.bundle.contents import Contents
from ireeharness.commands.bundle.manifest import ISSUE, Manifest
from ireeharness.engines.holds.sites import SiteMismatch
from ireeharness.errors import UsageError
from ireeharness.host import cache
from ireeharness.host.machine import usable_memory
from ireeharness.results import Lane, LaneResult, Limits, Report
from ireeharness.results.lane import EVERY_SITE
from ireeharness.results.report import Replayed
from ireeharness.results.wording import cpu_text, one_line, printable
from ireeharness.trials import refusals
from ireeharness.trials.holds.styles import TRIALS_FOR_EVERY_STYLE
from ireeharness.trials.sameness import across_releases
from ireeharness.trials.statistics import trials_to_tell
from ireeharness.trials.tracker import look_for
from ireeharness.units import count, format_size
from ireeharness.workload import Workload

Consent = Callable[[Sequence[str]], bool]
"""Given all that would be installed and executed, one thing a line, says whether it may be."""

# The chance of calling a failure gone that comes as often here as it did for the sender.
_RISK = 0.001
_UNMEASURED_TRIALS = 1000
_SECONDS = 120.0


def inspect(path: Path, *, max_size: int = archive.MAX_SIZE) -> list[str]:
    """Checks the bundle, and returns what a replay would do. Nothing is run."""
    return check(path, max_size=max_size).notes


def check(
    path: Path, *, changes: Mapping[str, object] | None = None, max_size: int = archive.MAX_SIZE
) -> Report:
    """As `inspect`, as a report: it has no lane, and its notes are what a replay would do."""
    with cache.scratch() as folder:
        contents = Contents.read(folder, archive.unpack(path, folder, max_size), path)
        manifest = contents.manifest
        actions = contents.actions(manifest.settings.lane().replace(**(changes or {})))
    expected = manifest.finding.signature if manifest.finding else None
    return Report(
        command="replay",
        workload=manifest.workload,
        notes=list(map(one_line, actions)),
        replay=Replayed(reproduced=False, expected=expected, checked_only=True),
    )


def replay(
    path: Path,
    consent: Consent,
    *,
    changes: Mapping[str, object] | None = None,
    parameters: Sequence[str] = (),
    limits: Limits | None = None,
    trials: int | None = None,
    max_size: int = archive.MAX_SIZE,
) -> Report:
    """Runs the bundle until its failure shows, or for as many trials as should have shown it.

    `changes` replaces fields of its lane, such as `iree`. A compiler, a runtime or a launcher comes
    from there alone, and never from the bundle. `parameters` are the weights that it left out.
    """
    with cache.scratch() as folder:
        contents = Contents.read(folder, archive.unpack(path, folder, max_size), path)
        manifest = contents.manifest
        lane = manifest.settings.lane().replace(**(changes or {}))
        if not consent(list(map(one_line, contents.actions(lane)))):
            raise UsageError(
                f"{path} was not run, as that needs your consent",
                "If you trust its sender, pass --yes.",
            )
        try:
            workload = contents.workload(_put_back(manifest, folder, parameters))
            notes = _weights(manifest, workload) + _differences(manifest, lane)
            result = _run(manifest, workload, lane, limits or Limits(), trials, notes)
        except UsageError as error:  # it may quote the bundle
            cause, next_step = (printable(t.replace(f"{folder}/", "")) for t in error.args)
            raise UsageError(cause, next_step) from error
    result.findings = [finding.with_source_paths(f"{folder}/", "") for finding in result.findings]
    expected = manifest.finding
    same = [
        f for f in result.findings if expected and across_releases(f) == across_releases(expected)
    ]
    return Report(
        command="replay",
        workload=manifest.workload,
        lanes=[result],
        notes=[*notes, *_other_cpu(manifest, result), *_tell(manifest, result, bool(same))],
        replay=Replayed(reproduced=bool(same), expected=expected.signature if expected else None),
    )


def _run(
    manifest: Manifest,
    workload: Workload,
    lane: Lane,
    limits: Limits,
    trials: int | None,
    notes: list[str],
) -> LaneResult:
    """A site belongs to one build. In any other, only a sweep can show that the fault is gone."""
    expected = manifest.finding

    def look(lane: Lane, usual_trials: int) -> LaneResult:
        run = look_for(
            expected.kind if expected else None,
            workload,
            lane,
            _limits(manifest, limits),
            seed=manifest.seed,
            trials=trials or usual_trials,
            seconds=math.inf if trials else _SECONDS,
            fail_fast=True,
            fresh=bool(expected and expected.needs_fresh_process),
        )
        if expected and expected.kind == "compile-error":
            refusals.follow(run, workload, lane, _limits(manifest, limits))
        return run.result

    if lane.holds in ((), EVERY_SITE):
        return look(lane, _trials(manifest))
    is_senders = lane == manifest.settings.lane() and not manifest.own_runtime
    with suppress(SiteMismatch):
        result = look(lane, max(TRIALS_FOR_EVERY_STYLE, _trials(manifest)))
        if result.status != "pass" or is_senders:
            return result
    notes.append("The bundle's hold shows nothing in this build, so every site was held in turn.")
    return look(lane.replace(holds=EVERY_SITE), _UNMEASURED_TRIALS)


def _limits(manifest: Manifest, own: Limits) -> Limits:
    """A bundle can lower the memory limit, but not raise it."""
    settings = manifest.settings
    memory = own.memory or (settings.memory and min(settings.memory, usable_memory()))
    return Limits(timeout=own.timeout or settings.timeout, memory=memory, deadline=own.deadline)


def _trials(manifest: Manifest) -> int:
    if not 0 < manifest.failures <= manifest.trials:
        return _UNMEASURED_TRIALS
    # So many sightings fix the rate well enough, and bound the work that a bundle can ask for.
    failures = min(manifest.failures, 20)
    return max(3, trials_to_tell(failures, manifest.trials * failures // manifest.failures, _RISK))


def _put_back(manifest: Manifest, folder: Path, given: Sequence[str]) -> list[str]:
    """Copies in the recorded values among the given files, by checksum, and returns the others."""
    if not manifest.missing_values:
        return list(given)
    files = {cache.digest(Path(name)): name for name in given if Path(name).is_file()}
    for weights in manifest.missing_values:
        if weights.sha256 not in files:
            raise UsageError(
                f"The bundle leaves out {weights.name} ({format_size(weights.size)}), which has "
                f"values from inside a model, and no file that you gave has its checksum",
                "Get it from the sender, and pass --parameters FILE.",
            )
        (folder / weights.place).parent.mkdir(exist_ok=True)
        shutil.copyfile(files[weights.sha256], folder / weights.place)
    used = {files[weights.sha256] for weights in manifest.missing_values}
    return [name for name in given if name not in used]


def _weights(manifest: Manifest, workload: Workload) -> list[str]:
    notes = []
    for weights in manifest.missing_parameters:
        given = [path for scope, path in workload.parameters if scope == weights.scope]
        if not given:
            raise UsageError(
                f"The bundle leaves out {weights.name} ({format_size(weights.size)})",
                f"Get it, and pass --parameters {weights.scope and f'{weights.scope}='}FILE.",
            )
        if weights.sha256 not in map(cache.digest, given):
            notes.append(
                f"These weights are not the sender's {weights.name}: the checksum differs."
            )
    return notes


def _differences(manifest: Manifest, lane: Lane) -> list[str]:
    notes = []
    if manifest.own_runtime and not lane.runtime:
        notes.append(
            "The sender used a runtime of their own. This is PyPI's; --runtime gives yours."
        )
    if manifest.own_compiler and not lane.compiler:
        notes.append(
            "The sender used a compiler of their own. This is PyPI's; --compiler gives yours."
        )
    if manifest.launcher and not lane.launcher:
        notes.append("The sender used a launcher. This ran without one; --launcher gives yours.")
    return notes


def _other_cpu(manifest: Manifest, result: LaneResult) -> list[str]:
    if not (manifest.cpu and result.cpu) or manifest.cpu == result.cpu:
        return []
    theirs = f"The sender compiled for {cpu_text(manifest.cpu)}"
    return [f"{theirs}, whose kernels may differ from these. {ISSUE} has the flags for it."]


def _tell(manifest: Manifest, result: LaneResult, same: bool) -> list[str]:
    if result.status == "skip":
        return []
    if manifest.finding is None:
        return ["The bundle records no failure to compare with."]
    expected = manifest.finding.signature
    if same:
        return [f"Reproduced the bundle's failure ({expected})."]
    if result.findings:
        return [f"It fails, but not as the bundle says ({expected})."]
    return [
        f"The bundle's failure ({expected}) did not show in {count(result.trials, 'trial')}. "
        f"For its sender it showed in {manifest.failures:,} of {manifest.trials:,}."
    ]
