"""`sweep`: the size at which a failure starts, or the points of a grid that fail."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path

from ireeharness.commands.sweep import axes, known_limits, numbers
from ireeharness.errors import UsageError
from ireeharness.frontends import builtins, load
from ireeharness.host.machine import usable_memory
from ireeharness.results import Lane, Limits, Report
from ireeharness.results.report import CANNOT_TEST, PASS, Sweep
from ireeharness.trials.baseline import held_to
from ireeharness.trials.sameness import across_sizes
from ireeharness.trials.search.edges import Search
from ireeharness.trials.search.points import PointTester, SearchOptions
from ireeharness.workload import Workload
from ireeharness.workload.options import MissingParam, WorkloadOptions, substitute

# Each point may need a compilation, so this many already take hours.
MAX_GRID = 4096
_MAX_WORKERS = 64


def sweep(
    source: str | Path,
    workload_options: WorkloadOptions,
    lane: Lane | None = None,
    limits: Limits | None = None,
    *,
    grid: bool = False,
    options: SearchOptions | None = None,
) -> Report:
    """Varies each of `workload_options.params` that is a range, `LOW..HIGH[:STEP]`, or a list.

    One range is searched for its threshold. Anything else, or with `grid`, is tested at each point.
    """
    limits, options = limits or Limits(), options or SearchOptions()
    varied = axes.parse(workload_options.params)
    # What is free changes by the second, which would blur an edge that lies on it.
    held = limits.replace(memory=limits.memory or usable_memory())
    family = _Family(str(source), workload_options, lane or Lane(), held, options)
    for axis in varied:
        family.require_effect(axis, {other.name: str(other.values[0]) for other in varied})
    if len(varied) == 1 and isinstance(values := varied[0].values, range) and not grid:
        return _threshold(family, varied[0].name, values, own_limit=limits.memory is not None)
    return _grid(family, varied)


@dataclass(frozen=True)
class _Family:
    """A workload and a lane with some values left open."""

    source: str
    workload_options: WorkloadOptions
    lane: Lane
    limits: Limits
    options: SearchOptions

    def at(self, values: Mapping[str, str]) -> tuple[Workload, Lane]:
        """`steps` and `workers` also stand for the options of those names."""
        params = {**self.workload_options.params, **values}
        lane = self.lane.replace(
            compile_flags=tuple(substitute(flag, params) for flag in self.lane.compile_flags),
            run_flags=tuple(substitute(flag, params) for flag in self.lane.run_flags),
        )
        if "workers" in values:
            lane = lane.replace(workers=_count(values, "workers", _MAX_WORKERS))
        if self.source in builtins.NAMES:  # they refuse a name that they do not know
            flags = " ".join([*self.lane.compile_flags, *self.lane.run_flags])
            params = {k: v for k, v in params.items() if k != "workers" and f"{{{k}}}" not in flags}
            return load.load(self.source, replace(self.workload_options, params=params)), lane
        chosen = replace(self.workload_options, params=params)
        if "steps" in values and not self._mentions("steps", params):
            chosen = replace(chosen, steps=_count(values, "steps", math.inf))
        return load.load(self.source, chosen), lane

    def checked(self, values: Mapping[str, str]) -> tuple[Workload, Lane]:
        workload, lane = self.at(values)
        return held_to(workload, self.options.against, lane, self.limits), lane

    def require_effect(self, axis: axes.Axis, lowest: Mapping[str, str]) -> None:
        """Without this, a misspelt name would pass at every size."""
        if self.source in builtins.NAMES or axis.name in ("steps", "workers"):
            return
        if not self._mentions(axis.name, {**self.workload_options.params, **lowest}):
            raise UsageError(
                f"Nothing uses ${{{axis.name}}}",
                "Write it in an input, a flag or the program, in single quotes at a shell.",
            )

    def _mentions(self, name: str, params: Mapping[str, str]) -> bool:
        options, lane = self.workload_options, self.lane
        texts = [*options.inputs, *options.expected, *(options.arguments or ())]
        texts += [*lane.compile_flags, *lane.run_flags]
        if any(f"${{{name}}}" in text for text in texts):
            return True
        try:  # a file may use it too, and then misses it
            others = {key: value for key, value in params.items() if key != name}
            workload = load.load(self.source, replace(options, params=others))
        except MissingParam as error:
            if error.name != name:
                raise
            return True
        programs = [p for p in workload.programs if p.suffix.lower() == ".mlir"]
        return any(f"${{{name}}}".encode() in program.read_bytes() for program in programs)


def _count(values: Mapping[str, str], name: str, most: float) -> int:
    if not (values[name].isdecimal() and 1 <= int(values[name]) <= most):
        raise UsageError(f"{name} cannot be {values[name]}", "Change its range.")
    return int(values[name])


def _threshold(family: _Family, name: str, values: range, own_limit: bool) -> Report:
    """A point is a value divided by the step, so that round points are round values."""
    offset = values.start % values.step

    def value(point: int) -> int:
        return point * values.step + offset

    @lru_cache(maxsize=2)  # the two sides of an edge are asked in turn
    def setup(point: int) -> tuple[Workload, Lane]:
        return family.checked({name: str(value(point))})

    options = family.options
    tester = PointTester(
        setup, lambda p: f"{name}={value(p)}", family.limits, options, across_sizes
    )
    low, high = values[0] // values.step, values[-1] // values.step
    search = Search(tester, low, high, options.confidence, numbers.split)
    try:
        found, interrupted = numbers.find_threshold(search), False
    except KeyboardInterrupt:
        found, interrupted = replace(numbers.threshold_of(search), monotonic=None), True
    good, bad = found.last_good, found.first_bad
    result = Sweep(
        parameter=name,
        last_good=None if good is None else value(good),
        first_bad=None if bad is None else value(bad),
        monotonic=found.monotonic,
    )
    notes = []
    if good is not None and bad is not None and not interrupted:
        finding = tester.results[bad].findings[0]
        limit = known_limits.of_finding(finding, own_limit) or known_limits.of_sizes(
            *(known_limits.amounts(setup(p)[0], name, value(p)) for p in (good, bad))
        )
        if limit:
            result.limit = limit.name
            notes.append(f"The edge lies on a known limit: {limit.name}. {limit.reason}.")
        if bad - good > 1:
            notes.append("The values between those two could not be tested.")
    notes += _caveats(search, found, [s.point for s in tester.samples(search)])
    shown = [point for point in (good, bad) if point is not None]
    return _report(family, tester, search, result, shown, notes, interrupted)


def _caveats(search: Search, found: numbers.Threshold, names: Sequence[str]) -> list[str]:
    """What was seen that one threshold does not describe."""
    seen = [
        (point, name, record.outcome)
        for (point, record), name in zip(sorted(search.records.items()), names, strict=True)
    ]
    notes = []
    if (bad := found.first_bad) is not None:
        followed = search.records[bad].outcome
        if again := [name for point, name, outcome in seen if point > bad and outcome == PASS]:
            notes.append(f"It is not monotonic: {again[0]} passes. --grid tests every value.")
        for point, name, outcome in reversed(seen):
            if point < bad and outcome not in (PASS, CANNOT_TEST):
                notes.append(f"It also fails below the edge: {name} gives {outcome}.")
                break
        others = {o: name for p, name, o in reversed(seen) if p > bad and o != followed}
        notes += [
            f"At {name} it fails in another way: {outcome}. --kind chooses the one to follow."
            for outcome, name in others.items()
            if outcome not in (PASS, CANNOT_TEST)
        ]
    elif found.last_good is not None and found.last_good < search.high:
        notes.append("The upper end of the range could not be tested.")
    return notes


def _grid(family: _Family, varied: Sequence[axes.Axis]) -> Report:
    if (size := math.prod(len(axis.values) for axis in varied)) > MAX_GRID:
        raise UsageError(
            f"The grid has {size:,} points, and the limit is {MAX_GRID:,}",
            "Give the ranges a step, as in n=0..1000:100, or sweep one range at a time.",
        )
    names = [axis.name for axis in varied]
    points = [
        dict(zip(names, map(str, values), strict=True))
        for values in product(*(axis.values for axis in varied))
    ]
    tester = PointTester(
        lambda point: family.checked(points[point]),
        lambda point: " ".join(f"{name}={value}" for name, value in points[point].items()),
        family.limits,
        family.options,
        across_sizes,
    )
    search, interrupted = Search(tester, 0, size - 1, family.options.confidence), False
    try:
        search.survey()
    except KeyboardInterrupt:
        interrupted = True
    result = Sweep(parameter=", ".join(names))
    return _report(family, tester, search, result, sorted(search.records), [], interrupted)


def _report(
    family: _Family,
    tester: PointTester,
    search: Search,
    result: Sweep,
    shown: list[int],
    notes: list[str],
    interrupted: bool,
) -> Report:
    if tester.misuse and not tester.results and not interrupted:
        raise next(iter(tester.misuse.values()))
    result.samples = tester.samples(search)
    result.error_rate = None if interrupted else search.error_rate()
    unfinished = ["It was interrupted, so these are only the points tested so far."]
    return Report(
        command="sweep",
        workload=Path(family.source).name,
        lanes=tester.lanes(search, shown),
        notes=[*notes, *(unfinished if interrupted else tester.notes(search))],
        interrupted=interrupted,
        sweep=result,
    )
