"""Gives each of several lanes its time, and estimates from the finished ones what it would need."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ireeharness.engines.setting import slowdown
from ireeharness.results import Lane, Limits, Span
from ireeharness.results.wording import duration
from ireeharness.trials.lane import LaneRun

LEAST_SECONDS = 60.0
TIMES_THE_FIRST = 20
"""By default a lane gets so many times what the first one's calls took, or the least."""

# How many times longer than plain native code the calls usually take. An estimate that is too low
# costs one budget, and one that is too high costs a lane, so these are at the low end.
# They are by backend, and by whether there is a sanitizer.
_USUAL = {("llvm-cpu", True): 5, ("vmvx", False): 300, ("vmvx", True): 450}
# No lane is this much slower than its own slowdown allows, or than its module on another driver,
# for a good reason.
_HANG_MARGIN, _TWIN_MARGIN, _LEAST_HANG_SECONDS = 200, 50, 20.0
_RAISE = "Raise --budget to run it."


@dataclass
class Budget:
    seconds: float | None = None
    """For one lane's calls, without its compilation. `None` leaves the first lane unbounded."""
    _took: dict[Lane, float] = field(default_factory=dict)
    """At most. An engine that cannot time a call counts the start of its process too."""
    _worked: dict[Lane, float] = field(default_factory=dict)
    """At least."""
    _stopped: list[Lane] = field(default_factory=list)

    def learn(self, lane: Lane, run: LaneRun) -> None:
        """Of a lane that has ended. The first sets the default."""
        result, allowance = run.result, self.seconds
        if result.status == "pass" and run.trial:
            timed = sum(run.trial.seconds.values())
            self._took[lane] = timed or run.trial.own_seconds
            self._worked[lane] = timed or _extent(result.timeline)
        elif result.status == "skip" and run.trial and allowance and result.seconds >= allowance:
            self._stopped.append(lane)
            result.reason = f"It was stopped at its budget of {duration(allowance)}. {_RAISE}"
        if self.seconds is None:
            self.seconds = max(LEAST_SECONDS, TIMES_THE_FIRST * self._took.get(lane, 0.0))

    def refusal(self, lane: Lane) -> str | None:
        """Why the lane is not worth starting."""
        if self.seconds is None or self._twin_seconds(lane) is not None:
            return None
        budget = duration(self.seconds)
        for other in self._stopped:
            # What only local-task cannot finish may be a hang, which says nothing of local-sync.
            alike = other.hal_driver in (lane.hal_driver, "local-sync")
            if (
                alike
                and other.target_backend == lane.target_backend
                and _cost(other) <= _cost(lane)
            ):
                return f"It would take over {budget}, its budget, as {other.label} did. {_RAISE}"
        if (estimate := self._estimate(lane)) > self.seconds:
            return f"It would take about {duration(estimate)}, and its budget is {budget}. {_RAISE}"
        return None

    def bounds(self, lane: Lane, limits: Limits) -> tuple[Limits, float | None]:
        """Its limits, and the seconds after which it is stopped as a skip.

        A hang must not pass for slow work. So a lane is not stopped if its work is known to fit the
        budget: it gets a timeout that is far beyond that work, or is left to the watchdog.
        """
        if self.seconds is None or not self._took:
            return limits, self.seconds
        twin = self._twin_seconds(lane)
        native = max(seconds / _cost(other) for other, seconds in self._took.items())
        longest = (
            twin * _TWIN_MARGIN if twin is not None else native * slowdown(lane) * _HANG_MARGIN
        )
        if max(longest, _LEAST_HANG_SECONDS) <= self.seconds:
            own = limits.replace(timeout=self.seconds, times_compiler=False)
            return limits if limits.timeout else own, None
        return limits, self.seconds if twin is None else None

    def _twin_seconds(self, lane: Lane) -> float | None:
        """What the same module took on another driver."""
        module = lane.target_backend, lane.sanitizer
        twins = (s for o, s in self._took.items() if (o.target_backend, o.sanitizer) == module)
        return next(twins, None)

    def _estimate(self, lane: Lane) -> float:
        """From the first lane of its own backend to end, or else from the first of all."""
        known = [other for other in self._worked if other.on_cpu and lane.on_cpu]
        alike = [other for other in known if other.target_backend == lane.target_backend]
        return sum(self._worked[o] * _cost(lane) / _cost(o) for o in (alike or known)[:1])


def waits_for(lane: Lane, other: Lane) -> bool:
    """Whether `other` will tell how long the lane takes, and a wrong guess would cost much."""
    is_slow = lane.target_backend == other.target_backend == "vmvx"
    return is_slow and other.sanitizer == "plain" != lane.sanitizer


def _extent(timeline: Sequence[Span]) -> float:
    times = [time for span in timeline for time in (span.start_ns, span.end_ns) if time is not None]
    return (max(times) - min(times)) / 1e9 if times else 0.0


def _cost(lane: Lane) -> int:
    return _USUAL.get((lane.target_backend, lane.sanitizer != "plain"), 1)
