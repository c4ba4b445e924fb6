"""Runs experiments on a symptom, each often enough that a lucky pass clears nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from ireeharness.commands.triage import checks, consensus, flag_changes, outside, variations
from ireeharness.commands.triage.chance import Chance
from ireeharness.commands.triage.compiling import Compilations
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Observation
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.commands.triage.rate import Rate
from ireeharness.engines.setting import slowdown
from ireeharness.errors import CannotTest
from ireeharness.results import Finding, Lane
from ireeharness.results.finding import BEFORE_RUNNING, COMPILE
from ireeharness.results.report import Count
from ireeharness.trials.holds.styles import TRIALS_FOR_EVERY_STYLE
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.statistics import trials_to_tell
from ireeharness.workload import Workload

# We aim for one lucky pass in a hundred, and accept one in twenty when time runs short.
_AIM, _ACCEPT = 0.01, 0.05
_RARE = 50

# Of the remaining budget, for one experiment.
_EXPERIMENT_SHARE = 0.25

# A hunt for the window gets more if a hold has already shown the fault, and on its second go.
_HUNT_SHARE, _LARGE_HUNT_SHARE = 0.4, 0.7
# No hold can stand out against a fault that is more common than this without one.
_TOO_COMMON = 0.5

# What an experiment gets beyond its share, to compile and to finish the trial that it has begun.
_TO_FINISH = 60.0

# Once a sibling lane has shown how long the work takes, a hang need not be waited out.
_LEAST_TIMEOUT, _TIMEOUT_SLOWDOWN = 5.0, 200

# Another lane's trials of the same seeds would not add to what is known.
_FRESH_SEEDS = 1 << 20

# These run the symptom's own module on its own runtime.
_OF_THE_SCHEDULE = (X.SYNC, X.TASK, X.ONE_WORKER, X.LARGE_STACK, *variations.SANITIZER_LANES)

Change = Callable[[Workload], Workload]


@dataclass(frozen=True)
class _Variation:
    name: str
    lane: Lane
    change: Change = lambda workload: workload
    experiment: X | None = None


class Controls:
    def __init__(
        self,
        study: Investigation,
        symptom: Symptom,
        first_runs: dict[Lane, LaneRun],
        chance: Chance,
    ) -> None:
        self._study, self.symptom, self._chance = study, symptom, chance
        self._known = {} if symptom.workload else dict(first_runs)
        self._known[symptom.lane] = symptom.run
        first = first_runs.get(symptom.lane.replace(chaos=False, contract=False, holds=()))
        has_passed = bool(first and first.result.status == "pass" and not symptom.measure)
        self._rate = Rate(self._more_of_the_symptom, lambda: study.seconds_left, has_passed)
        self._seed = _FRESH_SEEDS
        self._healthy_seconds: float | None = None
        self._hunt_was_cut_short = False
        self._compilations = Compilations(study, symptom) if symptom.finding.in_compiler else None
        self._suffix = ""
        self._right: list[Lane] = []
        self._of_cause = self
        self.observations: dict[X, Observation] = {}
        self.passed: dict[X, Lane] = {}

    @property
    def workload(self) -> Workload:
        return self.symptom.workload or self._study.workload

    @property
    def good(self) -> Lane | None:
        """A lane that ran the workload and passed. If a check found a fault, it passed that too."""
        checked = [seen for x, seen in self.observations.items() if x in variations.SANITIZER_LANES]
        if any(f.site == "kernel" for seen in checked for f in seen.findings):
            return next((lane for lane in self._right if lane.sanitizer != "plain"), None)
        return next(iter(self._right), None)

    def of_cause(self, cause: Finding) -> "Controls":
        """For the lane that showed it. If it took a check, a pass without that may be luck."""
        is_new = cause != self.symptom.finding and self._of_cause is self
        for lane, run in self._known.items() if is_new else ():
            if lane.sanitizer != "plain" and run.result.findings[:1] == [cause]:
                symptom = Symptom(run.result.label, lane, run, self.symptom.workload)
                self._of_cause = Controls(self._study, symptom, {}, self._chance)
                self._of_cause._suffix = f", under {lane.sanitizer}"
        return self._of_cause

    def attempt(self, name: str, lane: Lane, change: Change, seconds: float) -> Observation:
        """For a variation that no rule asks for."""
        return self._try(_Variation(name + self._suffix, lane, change), seconds)

    def observe(self, experiment: X, seconds: float | None = None) -> Observation:
        """With `seconds`, each of its lanes gets half of those, and none begins after them."""
        if experiment not in self.observations:
            try:
                self.observations[experiment] = self._observe(experiment, seconds)
            except CannotTest as error:
                self._study.remark(experiment, "skip", str(error))
            except variations.NotApplicable:
                pass
        return self.observations.setdefault(experiment, Observation("skip"))

    def seek_window(self) -> None:
        """Once the layer is known, a hunt that left time for other experiments can go on."""
        if self.observe(X.HOLDS).status == "unclear" and self._hunt_was_cut_short:
            del self.observations[X.HOLDS]
            self.observe(X.HOLDS)

    @property
    def is_rare(self) -> bool:
        result = self.symptom.run.result
        return bool(self.symptom.lane.holds) or result.trials > _RARE * result.failures

    @property
    def is_certain(self) -> bool:
        """Whether every trial has shown the symptom, with nothing done to the schedule."""
        result, lane = self.symptom.run.result, self.symptom.lane
        return result.failures >= result.trials and not (lane.chaos or lane.holds)

    def trials_to_clear(self, risk: float = _ACCEPT) -> int:
        """How many clean trials show that a lane is free of the symptom."""
        if self.symptom.finding.step in (COMPILE, BEFORE_RUNNING):
            return 1  # that is no matter of chance
        least = TRIALS_FOR_EVERY_STYLE if self.symptom.lane.holds else 1
        return max(least, trials_to_tell(self._sightings.failures, self._sightings.trials, risk))

    @cached_property
    def _sightings(self) -> Count:
        """The symptom's trials, once they show its rate."""
        symptom, result = self.symptom, self.symptom.run.result
        seen = self._rate.watch(Count(result.trials, result.failures))
        result.trials, result.failures = seen.trials, seen.failures
        self._study.record(symptom.name, symptom.run)
        return seen

    def _more_of_the_symptom(self, trials: int, seconds: float) -> Count:
        symptom = self.symptom
        trials = 1 if symptom.measure else trials
        run = self._run(_Variation(symptom.name, symptom.lane), trials, seconds, self._seed)
        seen = symptom.run.result.findings  # a failure of another kind counts, and is kept
        seen += [f for f in run.result.findings if f.kind not in {known.kind for known in seen}]
        self._seed += run.result.trials
        return Count(run.result.trials, run.result.failures)

    def _observe(self, experiment: X, seconds: float | None) -> Observation:
        if ask := outside.QUESTIONS.get(experiment):
            return ask(self._study, self.symptom)
        if experiment is X.HOLDS:
            return self._pin()
        own = self.symptom.lane
        lanes = variations.lanes(experiment, self.workload, own, self._study.runtimes)
        names = [variations.name_of(experiment, lane, own) + self._suffix for lane in lanes]
        change = self._change_for(experiment)
        tried: list[Observation] = []
        until = self._study.seconds_left - (seconds or math.inf)
        for name, lane in zip(names, lanes, strict=True):
            tried.append(
                self._try(_Variation(name, lane, change, experiment), seconds and seconds / 2)
            )
            if tried[-1].status == "pass":
                self.passed[experiment] = lane
            if experiment in self.passed or self._study.seconds_left < until:
                break
        if len(lanes) > 1:
            self._study.fold_skips(names, experiment)
        order = ("pass", "unclear", "fail", "skip")
        return min(tried, key=lambda o: order.index(o.status), default=Observation("skip"))

    def _pin(self) -> Observation:
        """If it succeeds, the later experiments are on the symptom under its hold."""
        symptom, seconds = self.symptom, self._study.seconds_left
        if symptom.lane.hal_driver != "local-task" or symptom.measure or not symptom.run.trial:
            raise variations.NotApplicable
        may_be_common = not (symptom.lane.holds or symptom.lane.chaos or self.is_rare)
        if may_be_common and self._sightings.failures > self._sightings.trials * _TOO_COMMON:
            raise variations.NotApplicable
        is_promising = symptom.lane.holds or self._hunt_was_cut_short
        share = _LARGE_HUNT_SHARE if is_promising else _HUNT_SHARE
        if not (held := self._chance.pin(symptom, seconds * share)):
            self._hunt_was_cut_short = self._study.seconds_left <= seconds * (1 - share)
            return Observation("unclear")
        self.symptom, self._known[held.lane] = held, held.run
        vars(self).pop("_sightings", None)
        for experiment in [x for x, seen in self.observations.items() if seen.status == "unclear"]:
            del self.observations[experiment]
        return Observation("fail", tuple(held.run.result.findings))

    def _change_for(self, experiment: X) -> Change:
        if experiment is X.SEPARATE_BUFFERS:
            return variations.with_separate_buffers
        if experiment is X.ONE_MODULE:
            setting = self.symptom.run.setting
            modules = setting.compiled.contents if setting and setting.compiled else ()
            return partial(variations.without_companions, modules=modules)
        if experiment is X.NO_RUN_FLAGS:
            removed = variations.run_flags(self.workload, self.symptom.lane)
            return partial(flag_changes.workload_without, removed)
        return lambda workload: workload

    def _try(self, variation: _Variation, seconds: float | None) -> Observation:
        study, lane = self._study, variation.lane
        is_check = variation.experiment in variations.SANITIZER_LANES  # these need no luck
        same_workload = variation.change(self.workload) is self.workload
        known = self._known.get(lane) if same_workload else None
        if known is self.symptom.run:
            return self._observation(known, 1)
        aim = 1 if is_check else self.trials_to_clear(_AIM)
        enough = 1 if is_check else self.trials_to_clear()
        name = known.result.label if known else variation.name
        if known is None or (known.result.status == "pass" and known.result.trials < enough):
            known = self._clear(variation, aim, seconds or study.seconds_left * _EXPERIMENT_SHARE)
            if same_workload:
                self._known[lane] = known
        observation = self._observation(known, enough)
        remark = ""
        if observation.status == "unclear":
            remark = "it lacks the check that shows the fault"
            if known.result.trials < enough:
                remark = f"too few to clear a fault this rare ({enough:,} would)"
        elif observation.status == "fail":
            if is_check and not any(finding.site == "kernel" for finding in observation.findings):
                remark = "the kernels' accesses are sound" if observation.checked_kernels else ""
            elif observation.same_results:
                remark = "the same results as the failing lane"
        elif observation.status == "pass":
            if known.trial is None:
                remark = "it compiles, and was not run"
            elif same_workload and not is_check:
                self._right.append(lane)
        study.record(name, known, remark)
        if observation.status == "pass" and not is_check and lane.target_backend != "vmvx":
            self._healthy_seconds = known.call_seconds
        return observation

    def _clear(self, variation: _Variation, trials: int, seconds: float) -> LaneRun:
        """Runs it until it fails, or has passed often enough, and with the right results."""
        run = self._run(variation, trials, seconds)
        # Holds make their own rate, and a rare fault has been watched for long.
        if run.result.status == "pass" and trials > 1 and not self.is_rare:
            run = self._run_on(run, variation, seconds)
        variations.discount_own_doing(run, self.symptom.lane, self.symptom.finding)
        if self._compilations:
            self._compilations.review(run, _is_guess(variation))
        if variation.experiment not in _OF_THE_SCHEDULE and self._gets_results_for(run):
            run.hold_to(variation.change(self.workload))
        return run

    def _gets_results_for(self, run: LaneRun) -> bool:
        """A symptom such as a crash comes before the reference's turn, which is then now."""
        has_passed = run.result.status == "pass" and run.trial and not self.symptom.workload
        if not has_passed or consensus.expects_everything(self.workload, run):
            return False
        return consensus.consult_once(self._study)

    def _run_on(self, passed: LaneRun, variation: _Variation, seconds: float) -> LaneRun:
        """Gives a lane that has passed more trials, if the symptom has become rarer meanwhile."""
        made = passed.result.trials
        if (lacking := self._rate.trials_to_clear_now(_AIM) - made) <= 0:
            return passed
        more = self._run(variation, lacking, seconds, seed=made)
        if not more.result.trials:
            return passed
        more.result.trials += made
        return more

    def _run(self, variation: _Variation, trials: int, seconds: float, seed: int = 0) -> LaneRun:
        name, lane, compilations = variation.name, variation.lane, self._compilations
        measure, finding = self.symptom.measure, self.symptom.finding
        timeout, setting = None, self.symptom.run.setting
        if finding.kind == "hang" and self._healthy_seconds is not None and not lane.holds:
            expected = self._healthy_seconds * _TIMEOUT_SLOWDOWN * slowdown(lane)
            timeout = max(_LEAST_TIMEOUT, expected)
        run = self._study.run(
            name,
            lane,
            workload=variation.change(self.workload),
            trials=trials,
            seconds=seconds,
            allowance=seconds + _TO_FINISH,
            timeout=timeout,
            compile_patience=compilations.patience(_is_guess(variation)) if compilations else None,
            fresh=finding.needs_fresh_process,
            seed=seed,
            known_hangs=setting.pace.hangs if setting and lane.holds else frozenset(),
        )
        run.result.label = name
        if measure and variation.experiment not in variations.SANITIZER_LANES:
            measure(run)
        return run

    def _observation(self, run: LaneRun, enough: int) -> Observation:
        result, own = run.result, self.symptom.run.result
        own_lane = self.symptom.lane  # a held lane's typical trial is one without holds
        always = result.failures == result.trials and own.failures == own.trials
        same = (
            always
            and not own_lane.holds
            and (
                checks.fail_alike(self.symptom.finding, result.findings)
                if "check" in self.symptom.finding.details
                else run.agrees_with(self.symptom.run, but_for_rounding=False)
            )
        )
        by_a_check = self.symptom.finding.site == "kernel" and own.sanitizer != "plain"
        blind = by_a_check and "kernels" not in result.checked
        unclear = result.status == "pass" and (blind or result.trials < enough)
        return Observation(
            "unclear" if unclear else result.status,
            tuple(result.findings),
            same,
            "kernels" in result.checked,
            self._caveat(run) if result.status == "pass" else "",
            by_chance=not always or bool(own_lane.holds),
        )

    def _caveat(self, run: LaneRun) -> str:
        if run.trial is None:
            return " (it compiles that way, and was not run)"
        workload = run.setting.workload if run.setting else self.workload
        is_judged = self.symptom.workload or consensus.judges_results(workload, run)
        return "" if is_judged else " (its results were not checked)"


def _is_guess(variation: _Variation) -> bool:
    """Unlike the user's own flags and another release, which are the likeliest to matter."""
    return variation.experiment not in (None, X.OTHER_RELEASE)
