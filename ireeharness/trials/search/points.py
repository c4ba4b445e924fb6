"""The oracle of `bisect` and `sweep`: real trials at a point, and what a report needs of them."""

from collections.abc import Callable
from dataclasses import dataclass

from ireeharness.compiler.invoke import Declined
from ireeharness.errors import CannotTest, UsageError
from ireeharness.progress import activity
from ireeharness.results import Kind, Lane, LaneResult, Limits
from ireeharness.results.report import CANNOT_TEST, COMPILE_ERROR, PASS, Sample
from ireeharness.results.wording import percent
from ireeharness.trials.sameness import Marker, Names
from ireeharness.trials.search.answers import Answer, Confidence, PointRecord
from ireeharness.trials.search.edges import Search
from ireeharness.trials.statistics import rate_below
from ireeharness.trials.tracker import look_for
from ireeharness.workload import Workload

# Where trials are this quick, a pass gets more than the search asked for. They cost less than the
# point's compilation, and show a failure that is rarer here than elsewhere.
_QUICK_SECONDS = 0.1
_EXTRA_TRIALS, _EXTRA_SECONDS = 300, 1.0

# With no expected result, it takes three trials for one of them to be outvoted.
_VOTERS = 3


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    confidence: Confidence = Confidence()  # noqa: RUF009 - it is frozen
    kind: Kind | None = None
    """Follow only this kind of failure. A point that fails in another way cannot be tested."""
    against: str | None = None
    """`xla` or a driver, whose results are the expected ones."""
    patience: float = 60.0
    """Seconds of trials at one point, after which a pass is accepted at a higher error rate."""
    seed: int = 0


def _is_quick(result: LaneResult) -> bool:
    """Where the engine cannot time single calls, compilation and start-up count too."""
    if result.step_seconds:
        return sum(result.step_seconds) <= _QUICK_SECONDS
    return result.seconds <= 20 * _QUICK_SECONDS


class PointTester:
    """`setup` gives a point's workload and lane, and `name` what a report calls that point."""

    def __init__(
        self,
        setup: Callable[[int], tuple[Workload, Lane]],
        name: Callable[[int], str],
        limits: Limits,
        options: SearchOptions,
        marker: Marker,
        refusals_count: bool = False,
    ) -> None:
        """With `refusals_count`, a compile error is an outcome rather than no answer."""
        self._setup, self._name, self._limits, self._options = setup, name, limits, options
        self._names, self._refusals_count = Names(marker), refusals_count
        self._next_seed = options.seed
        self._details: dict[int, str] = {}
        self._passes: dict[int, LaneResult] = {}
        self._checks_results = False
        self._excuses: list[str] = []
        self.results: dict[int, LaneResult] = {}
        self.misuse: dict[int, UsageError] = {}
        """A size or a release may not suit the workload. If none does, the user is told."""

    def __call__(self, point: int, trials: int) -> Answer:
        try:
            with activity(f"Testing {self._name(point)}"):
                return self._answer(point, trials)
        except UsageError as error:
            self.misuse[point] = error
            self._details[point] = error.cause
        except CannotTest as error:
            self._details[point] = error.cause
            if self._refusals_count and isinstance(error, Declined):
                return Answer(COMPILE_ERROR, certain=True)
        return Answer(CANNOT_TEST)

    def _answer(self, point: int, trials: int) -> Answer:
        workload, lane = self._setup(point)
        self._checks_results |= workload.has_expected
        trials = max(trials, 1 if workload.has_expected else _VOTERS)
        result = self._run(workload, lane, trials, self._options.patience)
        made = result.trials
        if self._options.kind == "memory-growth":
            made = trials if result.status == "pass" else 1  # one measurement settles it
        elif result.status == "pass" and made < _EXTRA_TRIALS and _is_quick(result):
            result = self._run(workload, lane, _EXTRA_TRIALS - made, _EXTRA_SECONDS)
            made += result.trials
        if result.status == "pass":
            self.results.setdefault(point, result)
            self._passes[point] = result
            return Answer(PASS, made)
        wanted = [f for f in result.findings if self._options.kind in (None, f.kind)]
        if not wanted:
            first = result.findings[0]
            raise CannotTest(f"It fails in another way ({first.kind}): {first.message}")
        name, finding = self._names.of(wanted)
        self.results[point], self._details[point] = result, finding.message
        return Answer(name, made)

    def _run(self, workload: Workload, lane: Lane, trials: int, seconds: float) -> LaneResult:
        seed, kind = self._next_seed, self._options.kind
        how = {"trials": trials, "seconds": seconds, "fail_fast": True}
        run = look_for(kind, workload, lane, self._limits, seed=seed, **how).or_raise()
        self._next_seed += run.result.trials
        self._excuses = self._excuses or run.excuses
        return run.result

    def samples(self, search: Search) -> list[Sample]:
        return [
            Sample(
                point=self._name(point),
                outcome=record.outcome,
                trials=0 if record.outcome == COMPILE_ERROR else record.trials,
                failures=0 if record.outcome == COMPILE_ERROR else record.failures.total(),
                detail="" if record.outcome == PASS else self._details.get(point, ""),
            )
            for point, record in sorted(search.records.items())
        ]

    def lanes(self, search: Search, points: list[int]) -> list[LaneResult]:
        """The results at these points, each with all of its trials counted."""
        return [
            (self.results if search.records[point].failures else self._passes)[point].replace(
                label=f"{self.results[point].label}, {self._name(point)}",
                trials=search.records[point].trials,
                failures=search.records[point].failures.total(),
            )
            for point in dict.fromkeys(points)
            if point in self.results and search.records.get(point, PointRecord()).trials
        ]

    def notes(self, search: Search) -> list[str]:
        """How far the passes can be trusted, and the first difference that was no fault."""
        records = search.records.values()
        clean = [record.trials for record in records if record.outcome == PASS]
        failed = any(r.outcome not in (PASS, CANNOT_TEST, COMPILE_ERROR) for r in records)
        notes = self._excuses + [
            f"{self._name(point)} counts as a pass, though it failed once in {record.trials:,} "
            f"trials, in a way that no other point did: {self._details[point]}"
            for point, record in sorted(search.records.items())
            if record.stray and record.outcome == PASS
        ]
        if clean and not failed:
            bound = percent(rate_below(min(clean)))
            notes.append(f"Where it passes, the failure rate is below {bound} at 95%.")
            if not self._checks_results:
                notes.append(
                    "A result that is wrong every time shows only with --expected-output, "
                    "or with --against reference or another driver."
                )
        if search.error_rate() > self._options.confidence.error_rate:
            notes.append(
                f"The trials ran out of time, so the chance of a wrong answer is up to "
                f"{percent(search.error_rate())}. Give a longer --patience."
            )
        elif clean and failed:
            notes.append(
                f"The chance that a lucky pass misled the search is below "
                f"{percent(search.error_rate())}."
            )
        return notes
