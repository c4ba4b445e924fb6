"""Runs experiments on a symptom, each often enough that a lucky pass clears nothing."""

from dataclasses import replace
from functools import cached_property

from ireeharness.commands.triage import checks, consensus, variations
from ireeharness.commands.triage.chance import Chance
from ireeharness.commands.triage.discovery import discount_own_doing
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Observation
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.commands.triage.rate import Rate
from ireeharness.engines.setting import slowdown
from ireeharness.errors import CannotTest, UsageError
from ireeharness.reference.torch import EagerReference, TorchReference
from ireeharness.results import Lane, Status
from ireeharness.results.finding import BEFORE_RUNNING, COMPILE
from ireeharness.results.report import Count
from ireeharness.trials import judge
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
        self._workload = symptom.workload or study.workload
        first = first_runs.get(symptom.lane.replace(chaos=False, contract=False, holds=()))
        has_passed = bool(first and first.result.status == "pass" and not symptom.measure)
        self._rate = Rate(self._more_of_the_symptom, lambda: study.seconds_left, has_passed)
        self._seed = _FRESH_SEEDS
        self._healthy_seconds: float | None = None
        self._hunt_was_cut_short = False
        self.observations: dict[X, Observation] = {}
        self.passed: dict[X, Lane] = {}

    def observe(self, experiment: X, seconds: float | None = None) -> Observation:
        """`seconds` holds it to less than its usual share of the budget."""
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
        run = self._run(symptom.name, symptom.lane, self._workload, trials, seconds, self._seed)
        self._seed += run.result.trials
        return Count(run.result.trials, run.result.failures)

    def _observe(self, experiment: X, seconds: float | None) -> Observation:
        if experiment is X.REFERENCE:
            return self._ask_reference()
        if experiment is X.FRAMEWORK:
            return Observation("fail" if self._study.refusal else "skip")
        if experiment is X.EXPORT:
            return self._ask_exported_ops()
        if experiment is X.HOLDS:
            return self._pin()
        lanes = variations.lanes(
            experiment, self._workload, self.symptom.lane, self._study.runtimes
        )
        workload = self._workload_for(experiment)
        tried: list[Observation] = []
        for lane in lanes:
            name = _name(experiment, lane)
            tried.append(self._try(experiment, name, lane, workload, seconds))
            if tried[-1].status == "pass":
                self.passed[experiment] = lane
                break
        if len(lanes) > 1:
            self._study.fold_skips([_name(experiment, lane) for lane in lanes], experiment)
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

    def _workload_for(self, experiment: X) -> Workload:
        if experiment is X.SEPARATE_BUFFERS:
            return variations.with_separate_buffers(self._workload)
        if experiment is X.ONE_MODULE:
            setting = self.symptom.run.setting
            modules = setting.compiled.contents if setting and setting.compiled else ()
            return variations.without_companions(self._workload, modules)
        return self._workload

    def _try(
        self, experiment: X, name: str, lane: Lane, workload: Workload, seconds: float | None
    ) -> Observation:
        study = self._study
        is_check = experiment in variations.SANITIZER_LANES  # these need no luck
        known = self._known.get(lane) if workload is self._workload else None
        if known is self.symptom.run:
            return self._observation(known, 1)
        aim = 1 if is_check else self.trials_to_clear(_AIM)
        enough = 1 if is_check else self.trials_to_clear()
        name = known.result.label if known else name
        if known is None or (known.result.status == "pass" and known.result.trials < enough):
            seconds = seconds or study.seconds_left * _EXPERIMENT_SHARE
            known = self._run(name, lane, workload, aim, seconds, measured=not is_check)
            # Holds make their own rate, and a rare fault has been watched for long.
            if known.result.status == "pass" and aim > 1 and not self.is_rare:
                known = self._run_on(known, name, lane, workload, seconds)
            discount_own_doing(known, self.symptom.finding.site != "compiler")
            if workload is self._workload:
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
        study.record(name, known, remark)
        if observation.status == "pass" and not is_check and lane.target_backend != "vmvx":
            self._healthy_seconds = known.call_seconds
        return observation

    def _run_on(
        self, passed: LaneRun, name: str, lane: Lane, workload: Workload, seconds: float
    ) -> LaneRun:
        """Gives a lane that has passed more trials, if the symptom has become rarer meanwhile."""
        made = passed.result.trials
        if (lacking := self._rate.trials_to_clear_now(_AIM) - made) <= 0:
            return passed
        more = self._run(name, lane, workload, lacking, seconds, seed=made)
        if not more.result.trials:
            return passed
        more.result.trials += made
        return more

    def _run(
        self,
        name: str,
        lane: Lane,
        workload: Workload,
        trials: int,
        seconds: float,
        seed: int = 0,
        measured: bool = True,
    ) -> LaneRun:
        measure, finding = self.symptom.measure, self.symptom.finding
        timeout, setting = None, self.symptom.run.setting
        if finding.kind == "hang" and self._healthy_seconds is not None and not lane.holds:
            expected = self._healthy_seconds * _TIMEOUT_SLOWDOWN * slowdown(lane)
            timeout = max(_LEAST_TIMEOUT, expected)
        run = self._study.run(
            name,
            lane,
            workload=workload,
            trials=trials,
            seconds=seconds,
            allowance=seconds + _TO_FINISH,
            timeout=timeout,
            fresh=finding.needs_fresh_process,
            seed=seed,
            known_hangs=setting.pace.hangs if setting and lane.holds else frozenset(),
        )
        run.result.label = name
        if measure and measured:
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
        )

    def _ask_exported_ops(self) -> Observation:
        finding, run = self.symptom.finding, self.symptom.run
        is_eager = isinstance(self._workload.reference, EagerReference)
        by_reference = finding.details.get("against") == "reference"
        if not (is_eager and by_reference and run.trial and run.setting) or finding.call is None:
            raise variations.NotApplicable
        exported = replace(run.setting.workload, reference=TorchReference())
        call, result = finding.call, finding.details.get("output", 0)
        actual, seconds = (
            run.trial.results[call][result],
            self._study.seconds_left * _EXPERIMENT_SHARE,
        )
        excuse = judge.find_excuse(
            replace(run.setting, workload=exported), call, result, actual, seconds
        )
        status: Status = "pass" if excuse else "fail"
        self._study.remark(
            X.EXPORT, status, f"they {'give' if excuse else 'do not give'} IREE's result"
        )
        return Observation(status)

    def _ask_reference(self) -> Observation:
        """Passes if the result that the user does not expect is legal all the same."""
        study, finding, run = self._study, self.symptom.finding, self.symptom.run
        by_user = "against" not in finding.details and not self.symptom.lane.checks_contract
        if not (by_user and run.trial and run.setting) or finding.call is None:
            return Observation("fail")  # the reference, or other trials, are what showed it
        call, result = finding.call, finding.details.get("output", 0)
        seconds = study.seconds_left * _EXPERIMENT_SHARE
        try:
            if "check" in finding.details:
                excuse = checks.find_excuse(run.setting.workload, finding, seconds)
            else:
                actual = run.trial.results[call][result]
                excuse = judge.find_excuse(run.setting, call, result, actual, seconds)
        except (CannotTest, UsageError) as error:
            raise CannotTest(consensus.reason(error)) from error
        status: Status = "pass" if excuse else "fail"
        name = judge.reference_of(run.setting.workload).name
        detail = excuse.reason if excuse else f"{name} also calls the result wrong"
        study.remark(X.REFERENCE, status, detail)
        return Observation(status)


def _name(experiment: X, lane: Lane) -> str:
    if experiment is X.OTHER_RUNTIME:
        return f"the same module on runtime {lane.iree_runtime}"
    name = variations.release_name(lane) if experiment is X.OTHER_RELEASE else str(experiment)
    if experiment in (X.SYNC, X.TASK) and lane.target_backend == "vmvx":
        name = f"vmvx on {name}"
    if experiment in (X.SYNC, X.TASK, X.VMVX, X.NATIVE):
        name += "" if lane.sanitizer == "plain" else f", {lane.sanitizer}"
        name += ", with chaos" if lane.chaos else ", with the hold" if lane.holds else ""
    return name
