"""Runs experiments on a symptom, each often enough that a lucky pass clears nothing."""

from dataclasses import replace as replace_fields

from ireeharness.commands.triage import variations
from ireeharness.commands.triage.discovery import discount_own_doing
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Observation
from ireeharness.commands.triage.investigation import Lab, Symptom, call_seconds
from ireeharness.engines.setting import slowdown
from ireeharness.errors import CannotTest, UsageError
from ireeharness.reference import benign
from ireeharness.results.lane import Lane
from ireeharness.trials import judge
from ireeharness.trials.lane import Outcome
from ireeharness.trials.statistics import trials_to_clear
from ireeharness.workload.spec import Workload

# We aim for one lucky pass in a hundred, and accept one in twenty when time runs short.
_AIM, _ACCEPT = 0.99, 0.95

# The rate is estimated from this many failures, and never taken to be above `_SUREST`.
_FAILURES_FOR_A_RATE = 3
_SUREST = 0.75
_MOST_TRIALS = 100_000

# The shares of the remaining budget for measuring the rate, and for one experiment.
_RATE_SHARE, _EXPERIMENT_SHARE = 0.15, 0.25

# What an experiment gets beyond its share, to compile and to finish the trial that it has begun.
_TO_FINISH = 60.0

# Once a sibling lane has shown how long the work takes, a hang need not be waited out.
_LEAST_TIMEOUT, _TIMEOUT_SLOWDOWN = 5.0, 200

_ONCE_A_PROCESS = ("opening the device", "load", "teardown")

# Another lane's trials of the same seeds would not add to what is known.
_FRESH_SEEDS = 1 << 20


class Controls:
    def __init__(self, lab: Lab, symptom: Symptom, looks: dict[Lane, Outcome]) -> None:
        self._lab, self.symptom = lab, symptom
        self._known = {} if symptom.workload else dict(looks)
        self._known[symptom.lane] = symptom.outcome
        self._workload = symptom.workload or lab.workload
        self._rate: float | None = None
        self._healthy_seconds: float | None = None
        self.observations: dict[X, Observation] = {}
        self.passed: dict[X, Lane] = {}

    def observe(self, experiment: X, seconds: float | None = None) -> Observation:
        """`seconds` holds it to less than its usual share of the budget."""
        if experiment not in self.observations:
            try:
                self.observations[experiment] = self._observe(experiment, seconds)
            except CannotTest as error:
                self._lab.remark(experiment, "skip", str(error))
            except variations.NotApplicable:
                pass
        return self.observations.setdefault(experiment, Observation("skip"))

    @property
    def rate(self) -> float:
        """The symptom's chance in each trial, measured when it is first needed."""
        if self._rate is None:
            self._rate = self._measure_rate()
        return self._rate

    def _measure_rate(self) -> float:
        lab, symptom = self._lab, self.symptom
        result = symptom.outcome.result
        if symptom.outcome.trial is None and symptom.finding.step in ("compile", "before running"):
            return 1.0
        trials, failures = result.trials, result.failures
        until = lab.seconds_left * (1 - _RATE_SHARE)
        while failures < _FAILURES_FOR_A_RATE and lab.seconds_left > until:
            more = self._run(
                symptom.name,
                symptom.lane,
                self._workload,
                1 if failures == trials or symptom.measure else _MOST_TRIALS,
                lab.seconds_left - until,
                seed=_FRESH_SEEDS + trials,
            ).result
            if not more.trials:
                break
            trials, failures = trials + more.trials, failures + more.failures
        result.trials, result.failures = trials, failures
        lab.record(symptom.name, symptom.outcome)
        # Stopping at a failure flatters the rate. Leaving that one out undoes it.
        return min(_SUREST, max(failures - 1, 0.5) / max(trials - 1, 1))

    def _observe(self, experiment: X, seconds: float | None) -> Observation:
        if experiment is X.REFERENCE:
            return self._ask_reference()
        lanes = variations.lanes(experiment, self._workload, self.symptom.lane, self._lab.runtimes)
        workload = self._workload_for(experiment)
        tried: list[Observation] = []
        for lane in lanes:
            name = _name(experiment, lane)
            tried.append(self._try(experiment, name, lane, workload, seconds))
            if tried[-1].status == "pass":
                self.passed[experiment] = lane
                break
        if len(lanes) > 1:
            self._lab.fold_skips([_name(experiment, lane) for lane in lanes], experiment)
        order = ("pass", "unclear", "fail", "skip")
        return min(tried, key=lambda o: order.index(o.status), default=Observation("skip"))

    def _workload_for(self, experiment: X) -> Workload:
        if experiment is X.SEPARATE_BUFFERS:
            return variations.with_separate_buffers(self._workload)
        if experiment is X.ONE_MODULE:
            setting = self.symptom.outcome.setting
            modules = setting.compiled.contents if setting and setting.compiled else ()
            return variations.without_companions(self._expecting_the_reference(), modules)
        return self._workload

    def _expecting_the_reference(self) -> Workload:
        """With fewer calls the reference no longer lines up, so what matters of it goes along."""
        workload, finding = self._workload, self.symptom.finding
        if finding.kind != "wrong-result" or finding.call is None or not self._lab.reference:
            return workload
        calls = list(workload.calls)
        due = tuple(self._lab.reference[1].get(finding.call, ()))
        calls[finding.call] = replace_fields(
            calls[finding.call], expected=calls[finding.call].expected or due
        )
        return replace_fields(workload, calls=tuple(calls))

    def _try(
        self, experiment: X, name: str, lane: Lane, workload: Workload, seconds: float | None
    ) -> Observation:
        lab = self._lab
        is_check = experiment in variations.SANITIZER_LANES  # these need no luck
        known = self._known.get(lane) if workload is self._workload else None
        if known is self.symptom.outcome:
            return self._observation(known, 1)
        aim = 1 if is_check else trials_to_clear(self.rate, _AIM)
        enough = 1 if is_check else trials_to_clear(self.rate, _ACCEPT)
        name = known.result.label if known else name
        if known is None or (known.result.status == "pass" and known.result.trials < enough):
            seconds = seconds or lab.seconds_left * _EXPERIMENT_SHARE
            known = self._run(name, lane, workload, aim, seconds, measured=not is_check)
            discount_own_doing(known, self.symptom.finding.site != "compiler")
            if workload is self._workload:
                self._known[lane] = known
        observation = self._observation(known, enough)
        remark = f"too few to clear a fault this rare ({enough:,} would)"
        if known.result.trials >= enough:
            remark = "it lacks the check that shows the fault"
        alike = "the results are the first lane's" * (
            observation.same_results and observation.status == "fail"
        )
        if is_check and not any(finding.site == "kernel" for finding in observation.findings):
            alike = "the kernels' accesses are sound" * (
                observation.checked_kernels and observation.status == "fail"
            )
        lab.record(name, known, remark if observation.status == "unclear" else alike)
        if observation.status == "pass" and not is_check and lane.target_backend != "vmvx":
            self._healthy_seconds = call_seconds(known)
        return observation

    def _run(
        self,
        name: str,
        lane: Lane,
        workload: Workload,
        trials: int,
        seconds: float,
        seed: int = 0,
        measured: bool = True,
    ) -> Outcome:
        lab, measure = self._lab, self.symptom.measure
        finding = self.symptom.finding
        timeout = None
        if finding.kind == "hang" and self._healthy_seconds is not None:
            expected = self._healthy_seconds * _TIMEOUT_SLOWDOWN * slowdown(lane)
            timeout = max(_LEAST_TIMEOUT, expected)
        outcome = lab.run(
            name,
            lane,
            workload=workload,
            trials=trials,
            seconds=seconds,
            allowance=seconds + _TO_FINISH,
            timeout=timeout,
            fresh=finding.step in _ONCE_A_PROCESS,
            seed=seed,
        )
        outcome.result.label = name
        if measure and measured:
            measure(outcome)
        same_calls = len(workload.calls) == len(lab.workload.calls)
        return lab.judge(outcome) if same_calls else outcome

    def _observation(self, outcome: Outcome, enough: int) -> Observation:
        result, theirs, ours = outcome.result, outcome.trial, self.symptom.outcome.trial
        own = self.symptom.outcome.result
        always = result.failures == result.trials and own.failures == own.trials
        same = bool(always and theirs and ours and theirs.results) and not any(
            judge.differences(self._workload, theirs.results, ours.results, exact=False)
            if theirs and ours
            else ()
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

    def _ask_reference(self) -> Observation:
        """Passes if the result that the workload does not expect is legal all the same."""
        lab, finding, trial = self._lab, self.symptom.finding, self.symptom.outcome.trial
        number, call = int(finding.details.get("output", 0)), finding.call
        expected = (
            lab.workload.calls[call].expected[number : number + 1] if call is not None else ()
        )
        if call is None or not trial or not any(expected) or self.symptom.lane.chaos:
            return Observation("fail")  # the reference, or other trials, are what showed it
        seconds = lab.seconds_left * _EXPERIMENT_SHARE
        try:
            actual = trial.results[call][number]
            note = benign.explain(lab.workload, call, number, actual, self.symptom.lane, seconds)
        except (CannotTest, UsageError) as error:
            raise CannotTest(error.cause.partition("\n")[0][:200]) from error
        lab.remark(
            X.REFERENCE, "pass" if note else "fail", note or "XLA also calls the result wrong"
        )
        return Observation("pass" if note else "fail")


def _name(experiment: X, lane: Lane) -> str:
    if experiment is X.OTHER_RUNTIME:
        return f"the same module on runtime {lane.iree_runtime}"
    name = f"IREE {lane.iree}" if experiment is X.OTHER_RELEASE else str(experiment)
    if experiment in (X.SYNC, X.TASK) and lane.target_backend == "vmvx":
        name = f"vmvx on {name}"
    if experiment in (X.SYNC, X.TASK, X.VMVX, X.NATIVE):
        name += f", {lane.sanitizer}" * (lane.sanitizer != "plain") + ", with chaos" * lane.chaos
    return name
