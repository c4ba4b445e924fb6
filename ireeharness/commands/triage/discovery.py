"""Looks for a symptom, from the cheapest way to the dearest, and stops at the first."""

from collections.abc import Callable

from msgspec.structs import replace

from ireeharness.commands.triage import consensus, variations
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.investigation import Lab, Symptom, call_seconds, fail_always
from ireeharness.errors import CannotTest
from ireeharness.results.finding import Finding
from ireeharness.results.lane import Lane
from ireeharness.results.signature import signature
from ireeharness.trials import memory
from ireeharness.trials.lane import Outcome
from ireeharness.units import format_size

STRESS = "stress, with chaos"
GROWTH = "memory over steps"

# A first burst finds the common failures. All of them together show a rate below 0.3% at 95%.
_FIRST_TRIALS, _FIRST_SECONDS = 100, 3.0
_ALL_TRIALS, _ALL_SECONDS = 1000, 90.0
# Races in the scheduler need the threads to meet, so a sanitized runtime gets several chances.
_SANITIZED_RUNTIME_TRIALS = 50

# The shares of the remaining budget that a step may take.
_USERS_LANE_SHARE, _STRESS_SHARE, _SIBLING_SHARE = 0.6, 0.4, 0.3

# vmvx is an interpreter: from 30 to 1,000 times slower than native code on real work.
_VMVX_LEAST_SLOWDOWN, _VMVX_HANG_SLOWDOWN = 30, 10_000
# No driver is this much slower than another for a good reason.
_DRIVER_HANG_SLOWDOWN = 1000
_LEAST_HANG_SECONDS = 20.0
# How many times its --timeout a call gets to show that it is only slow.
_LONGER = 10

_GROWTH_SECONDS, _GROWTH_ROUNDS, _GROWTH_RESULT_BYTES = 3.0, 4000, 256 << 20


class Discovery:
    def __init__(self, lab: Lab, lane: Lane) -> None:
        self._lab, self._lane = lab, lane
        self.looks: dict[Lane, Outcome] = {}
        """One trial of each lane that has been tried."""
        self.tie = False
        """Whether the lanes differ, and nothing says which is right."""
        self._clean_trials: dict[str, int] = {}

    def search(self) -> Symptom | None:
        """`None` if there is none, or if the user's lane cannot run."""
        lab, lane = self._lab, self._lane
        allowance = lab.seconds_left * _USERS_LANE_SHARE
        first = self.looks[lane] = lab.run(lane.label, lane, allowance=allowance, is_users=True)
        lab.record(lane.label, first)
        first = self.looks[lane] = self._if_only_slow(first) or first
        if first.result.status == "skip":
            return self._far_slower(first) if first.trial else None
        if first.result.status == "fail":
            return self._overrun(first) or Symptom(lane.label, lane, first)
        steps: list[Callable[[], Symptom | None]] = [
            self._results,
            self._peak_memory,
            lambda: self._stress(_FIRST_TRIALS, _FIRST_SECONDS),
            self._sanitizers,
            self._memory_over_steps,
            lambda: self._stress(_ALL_TRIALS, min(_ALL_SECONDS, lab.seconds_left * _STRESS_SHARE)),
        ]
        return next(filter(None, (step() for step in steps)), None)

    def _if_only_slow(self, first: Outcome) -> Outcome | None:
        """The lane again without the user's timeout, if all that it needs is more time."""
        lab, limit = self._lab, self._lab.limits.timeout
        stopped = [finding.details.get("stopped") for finding in first.result.findings]
        if not (limit and first.trial and stopped == ["timeout"]):
            return None
        name, patience = "without --timeout", max(_LEAST_HANG_SECONDS, limit * _LONGER)
        again = lab.run(name, self._lane, timeout=patience, allowance=lab.seconds_left / 2)
        # A hang that comes and goes also passes now and then, but well within the limit.
        if again.result.status != "pass" or call_seconds(again) < limit / 2:
            return None
        lab.limits = replace(lab.limits, timeout=None)
        lab.record(self._lane.label, again, "slow, not hung")
        lab.notes.append(f"It outlasts --timeout, but ends after {call_seconds(again):.3g} s.")
        return again

    def _look(self, experiment: X, trials: int = 1) -> tuple[Lane, Outcome] | None:
        lab = self._lab
        try:
            (lane,) = variations.lanes(experiment, lab.workload, self._lane, lab.runtimes)
        except variations.NotApplicable:
            return None
        except CannotTest as error:
            lab.remark(experiment, "skip", str(error))
            return None
        if lane not in self.looks:
            allowance, timeout = lab.seconds_left * _SIBLING_SHARE, None
            if experiment is X.VMVX:
                seconds = call_seconds(self.looks[self._lane])
                if seconds * _VMVX_LEAST_SLOWDOWN > allowance:
                    lab.remark(experiment, "skip", "The interpreter would outlast the budget.")
                    return None
                timeout = max(_LEAST_HANG_SECONDS, seconds * _VMVX_HANG_SLOWDOWN)
            self.looks[lane] = lab.run(
                experiment, lane, trials=trials, allowance=allowance, timeout=timeout
            )
            discount_own_doing(self.looks[lane], lane.sanitizer != self._lane.sanitizer)
            lab.record(experiment, self.looks[lane])
        return lane, self.looks[lane]

    def _results(self) -> Symptom | None:
        lab, first = self._lab, self.looks[self._lane]
        unchecked = not consensus.expects_everything(lab.workload, first)
        if unchecked:
            consensus.consult_outside(lab)
            if symptom := self._judged():
                return symptom
        for experiment in (X.SYNC, X.TASK, X.NATIVE, X.VMVX):
            self._look(experiment)
        if unchecked and not lab.reference:
            self.tie = not consensus.vote(lab, list(self.looks.values()))
        return self._judged()

    def _judged(self) -> Symptom | None:
        """The first lane to fail, now that there may be a reference to hold them to."""
        symptoms = []
        for lane, look in self.looks.items():
            self._lab.record(look.result.label, self._lab.judge(look))
            if look.result.status == "fail":
                symptoms.append(Symptom(look.result.label, lane, look))
        return next(iter(symptoms), None)

    def _sibling(self) -> tuple[Lane, Outcome] | None:
        found = self._look(X.TASK if self._lane.hal_driver == "local-sync" else X.SYNC)
        on_cpu = self._lane.hal_driver.startswith("local-")
        return found if found and on_cpu and found[1].result.status == "pass" else None

    def _far_slower(self, first: Outcome) -> Symptom | None:
        """A lane that progresses and never ends hangs, if its sibling is done at once."""
        if not (sibling := self._sibling()):
            return None
        seconds, waited = call_seconds(sibling[1]), first.result.seconds
        if waited < max(_LEAST_HANG_SECONDS, seconds * _DRIVER_HANG_SLOWDOWN):
            return None
        message = f"It ran for over {waited:.0f} s, where {sibling[0].label} takes {seconds:.2g} s"
        hang = Finding(kind="hang", message=message, signature=signature("hang", "The runtime"))
        fail_always(first.result, hang)
        self._lab.record(self._lane.label, first)
        return Symptom(self._lane.label, self._lane, first)

    def _overrun(self, first: Outcome) -> Symptom | None:
        """A lane that runs out of memory may be growing without need."""
        ran_out = first.trial and first.result.findings[0].kind == "memory-limit"
        return self._peak_memory() if ran_out else None

    def _peak_memory(self) -> Symptom | None:
        if not (sibling := self._sibling()):
            return None
        pair = [(self._lane, self.looks[self._lane]), sibling]
        (flat_lane, flat), (lane, look) = sorted(pair, key=lambda p: p[1].result.peak_memory or 0)
        floor, peak = flat.result.peak_memory or 0, look.result.peak_memory or 0
        if not (floor and memory.outgrows(peak, floor)):
            return None
        if fewer := memory.with_fewer_iterations(self._lab.workload):
            name = f"1/{memory.SCALE_DOWN} of the iterations"
            scaled = self._lab.run(name, lane, workload=fewer).result
            if scaled.status == "pass" and scaled.peak_memory:
                sizes = f"{format_size(scaled.peak_memory)}, against {format_size(peak)} for all"
                self._lab.remark(name, "pass", sizes)
                if not memory.follows_the_count(peak, scaled.peak_memory, floor):
                    return None

        def measure(outcome: Outcome) -> None:
            result = outcome.result
            if memory.outgrows(used := result.peak_memory or 0, floor):
                fail_always(
                    result, memory.within_a_call(result.label, used, flat_lane.label, floor)
                )

        measure(look)
        self._lab.record(look.result.label, look)
        return Symptom(look.result.label, lane, look, measure=measure)

    def _stress(self, trials: int, seconds: float) -> Symptom | None:
        lab, own = self._lab, replace(self._lane, chaos=True)
        lanes = {STRESS: own}
        if own.hal_driver == "local-sync" and lab.workload.arguments is None:
            threaded = variations.on_driver(own, "local-task", own.target_backend)
            lanes[f"{STRESS}, on local-task"] = threaded
        for name, lane in lanes.items():
            outcome = lab.judge(lab.run(name, lane, trials=trials, seconds=seconds / len(lanes)))
            if outcome.result.status == "fail":
                lab.record(name, outcome)
                return Symptom(name, lane, outcome)
            if outcome.result.trials >= self._clean_trials.get(name, 0):
                lab.record(name, outcome)
                self._clean_trials[name] = outcome.result.trials
        return None

    @property
    def clean_trials(self) -> int:
        """Of the user's own lane."""
        return self._clean_trials.get(STRESS, 0)

    def _sanitizers(self) -> Symptom | None:
        for experiment, (sanitizer, driver) in variations.SANITIZER_LANES.items():
            several = driver == "local-task" and sanitizer in self._lab.runtimes
            found = self._look(experiment, _SANITIZED_RUNTIME_TRIALS if several else 1)
            if found and found[1].result.status == "fail":
                return Symptom(experiment, *found)
        return None

    def _memory_over_steps(self) -> Symptom | None:
        lab, first = self._lab, self.looks[self._lane]
        if not (first.trial and first.trial.resident_bytes and first.setting):
            return None  # the engine cannot see single calls
        calls = [i for i in first.trial.results if lab.workload.calls[i].role != "state"]
        size = sum(value.array.nbytes for i in calls for value in first.trial.results[i])
        seconds = sum(first.trial.seconds[i] for i in calls) + 2e-4 * len(calls)
        rounds = min(
            _GROWTH_ROUNDS, int(_GROWTH_SECONDS / seconds), _GROWTH_RESULT_BYTES // (size + 1)
        )
        if rounds < 16:
            lab.remark(GROWTH, "skip", "The calls are too long or too large to repeat.")
            return None
        workload = memory.repeated(lab.workload, rounds)

        def measure(outcome: Outcome) -> None:
            resident = list(outcome.trial.resident_bytes.values()) if outcome.trial else []
            if rise := memory.growth_per_round(resident[:: len(calls)]):
                message = f"Memory grows by {format_size(rise)} each time that the calls are made"
                fail_always(outcome.result, memory.finding(message))

        def grows(lane: Lane) -> Outcome | None:
            outcome = lab.run(
                GROWTH, lane, workload=workload, allowance=lab.seconds_left * _SIBLING_SHARE
            )
            if outcome.result.status != "pass":  # the program need not be made for repeating
                raise CannotTest(outcome.result.reason or "The calls cannot be repeated")
            measure(outcome)
            return outcome if outcome.result.findings else None

        try:
            growing, sibling = grows(self._lane), self._sibling()
            statistics = first.setting.compiled.statistics if first.setting.compiled else None
            if (
                growing
                and not (statistics and statistics.stateless)
                and (not sibling or grows(sibling[0]))
            ):
                raise CannotTest("It grows on every driver, as the program's own state may need")
        except CannotTest as error:
            lab.remark(GROWTH, "skip", str(error))
            return None
        if not growing:
            lab.remark(GROWTH, "pass", f"flat over {rounds:,} rounds of the calls")
            return None
        lab.record(GROWTH, growing)
        return Symptom(GROWTH, self._lane, growing, workload, measure)


def discount_own_doing(outcome: Outcome, compiler_too: bool) -> None:
    """Makes a skip of a failure that only shows that our variation cannot run this program.

    With `compiler_too`, that goes for a fault of the compiler as well.
    """
    result = outcome.result
    for finding in result.findings[:1]:
        if (
            (finding.kind == "memory-limit")
            or (compiler_too and finding.site == "compiler")
            or finding.details.get("status") == "UNIMPLEMENTED"
        ):
            result.status, result.reason, result.findings = "skip", finding.message, []
            result.trials = result.failures = 0
