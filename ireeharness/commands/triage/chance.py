"""Looks for a fault that comes only now and then: unaided, with chaos and with holds."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace

from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.engines.select import prepare
from ireeharness.errors import CannotTest, MachineTrouble, UsageError
from ireeharness.progress import activity
from ireeharness.results import Fault, Lane
from ireeharness.results.report import Coverage, Mode
from ireeharness.trials.holds.loop import HeldLoop
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.mix import Mix, lane_for, lane_that_showed
from ireeharness.trials.pinning.hunt import Hunt, Pinned
from ireeharness.units import count

NAMES: dict[Mode, str] = {
    "unaided": "stress, unaided",
    "chaos": "stress, with chaos",
    "holds": "stress, with holds",
}

# Far from the numbers of any other experiment's trials.
_SEEDS, _HUNTING_SEEDS = 1 << 30, 1 << 31
# The sweeps that a hunt may make.
_LAPS = 2


class Chance:
    """Keeps one mix of trials for each lane, which each search takes up where the last left it."""

    def __init__(self, study: Investigation, lane: Lane) -> None:
        self._study, self._lane = study, lane
        self._mixes: dict[Lane, Mix] = {}
        self.pinned: Pinned | None = None

    def close(self) -> None:
        for mix in self._mixes.values():
            mix.close()

    @property
    def unaided_trials(self) -> int:
        """Of the user's own lane."""
        mix = self._mixes.get(self._lane)
        return mix.shares["unaided"].tally.trials if mix and "unaided" in mix.shares else 0

    @property
    def coverage(self) -> Coverage | None:
        loops = (share.loop for mix in self._mixes.values() for share in mix.shares.values())
        surveys = [loop.survey for loop in loops if isinstance(loop, HeldLoop) and loop.survey]
        counts = [
            Coverage(held=len(s.held), executed=len(s.executed)) for s in surveys if s.executed
        ]
        return next(iter(counts), None)

    def search(
        self, seconds: float, among: Sequence[Mode] = (), trials: int = _SEEDS, laps: int = _SEEDS
    ) -> Symptom | None:
        """Ends early once each lane has had `trials` of each kind, or `laps` sweeps for holds."""
        lanes, until = self._lanes(), time.monotonic() + seconds
        for index, lane in enumerate(lanes):
            share = (until - time.monotonic()) / (len(lanes) - index)
            if symptom := self._search(lane, time.monotonic() + share, among, trials, laps):
                return symptom
        return None

    def _lanes(self) -> list[Lane]:
        """The user's, and local-task on that runtime and on each sanitized one that they gave."""
        own, study = self._lane, self._study
        if study.workload.is_executable or not own.on_cpu:
            return [own]
        task = own.on_driver("local-task")
        sanitized = (
            task.replace(sanitizer=sanitizer, runtime=path, engine=None)
            for sanitizer, path in study.runtimes.items()
            if sanitizer not in ("plain", own.sanitizer)
        )
        return list(dict.fromkeys([own, task, *sanitized]))

    def pin(self, symptom: Symptom, seconds: float) -> Symptom | None:
        """The symptom again, under the hold that makes it common. Raises `CannotTest`."""
        lane, held = symptom.lane.replace(chaos=False, holds=(), contract=False), symptom.lane.holds
        mix = self._mix(lane, symptom)
        loop, share = mix.loop("holds"), mix.shares["holds"]
        if share.refusal:
            raise share.refusal
        assert isinstance(loop, HeldLoop)
        # One race can crash, hang or lose work. But a fault seen without holds may be another one.
        kinds = None if held else {finding.kind for finding in symptom.run.result.findings}
        hunt = Hunt(loop, self._study.seed + _HUNTING_SEEDS + share.tally.trials, kinds)
        began = time.monotonic()
        try:
            self.pinned = hunt.run(share.tally.leads, began + seconds, _LAPS)
        finally:
            mix.close()
            share.seconds += time.monotonic() - began
            share.tally += hunt.tally
            self._record(lane, mix, "holds")
        if self.pinned is None:
            return None
        name, run = "holding the window", self.pinned.run
        self._study.record(name, run)
        assert run.result.lane is not None
        return Symptom(name, run.result.lane, run, symptom.workload)

    def _mix(self, lane: Lane, symptom: Symptom | None = None) -> Mix:
        study = self._study
        workload = (symptom and symptom.workload) or study.workload
        if lane not in self._mixes or self._mixes[lane].setting.workload is not workload:
            limits = study.limits_for(lane, study.seconds_left)
            setting = prepare(workload, lane.replace(chaos=True), limits)
            self._mixes[lane] = Mix(replace(setting, pace=study.paces.get(lane, setting.pace)))
        return self._mixes[lane]

    def _search(
        self, lane: Lane, until: float, among: Sequence[Mode], trials: int, laps: int
    ) -> Symptom | None:
        study = self._study
        try:
            study.require_time()
            mix = self._mix(lane)
            try:
                self._run(mix, until, among, trials, laps)
            finally:
                mix.close()
                runs = {mode: self._record(lane, mix, mode) for mode in mix.shares}
        except MachineTrouble:
            raise
        except (CannotTest, UsageError, Fault) as error:
            if not any(e.experiment == self._name(lane, "chaos") for e in study.evidence):
                study.remark(self._name(lane, "chaos"), "skip", str(error))
            return None
        for mode, run in runs.items():
            if run and run.result.status == "fail":
                shown = lane_that_showed(run.result.findings[0], lane_for(mode, lane))
                run.result.lane = shown.replace(engine=mix.setting.lane.engine)
                return Symptom(self._name(lane, mode), shown, run)
        return None

    def _run(self, mix: Mix, until: float, among: Sequence[Mode], trials: int, laps: int) -> None:
        def wanted() -> list[Mode]:
            return [
                mode
                for mode, share in mix.shares.items()
                if mode in (among or [mode]) and not (share.refusal or share.tally.skipped)
                if (share.loop.laps < laps if isinstance(share.loop, HeldLoop) else True)
                if mode == "holds" or share.tally.trials < trials
            ]

        with activity("Experiment: stress") as update:
            for turn in itertools.count():
                if not (modes := wanted()) or (turn and time.monotonic() > until):
                    return
                made = sum(share.tally.trials for share in mix.shares.values())
                seeds = range(self._study.seed + made, self._study.seed + made + trials)
                for _ in mix.run(seeds, min(until, time.monotonic() + 1), among=modes):
                    if any(share.tally.has_failed for share in mix.shares.values()):
                        return
                update(f"Experiment: stress, {count(made, 'trial')}")

    def _record(self, lane: Lane, mix: Mix, mode: Mode) -> LaneRun | None:
        share, name = mix.shares[mode], self._name(lane, mode)
        if share.refusal and not share.tally.failures:
            self._study.remark(name, "skip", str(share.refusal))
            return None
        if share.loop is None:
            return None
        run = LaneRun.of(share.loop, share.tally, lane_for(mode, mix.setting.lane))
        run.result.seconds, sites = share.seconds, self.coverage if mode == "holds" else None
        held = f"held {sites.held:,} of {count(sites.executed, 'site')}" if sites else ""
        self._study.record(name, run, held)
        return run

    def _name(self, lane: Lane, mode: Mode) -> str:
        if lane.sanitizer != self._lane.sanitizer:
            return f"{NAMES[mode]}, on the {lane.sanitizer} runtime"
        return NAMES[mode] + (", on local-task" if lane.hal_driver != self._lane.hal_driver else "")
