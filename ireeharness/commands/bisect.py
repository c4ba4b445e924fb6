"""`bisect`: the releases at which a workload's outcome changes."""

from collections.abc import Sequence
from typing import Literal

from ireeharness.compiler.compile import compile_workload
from ireeharness.engines.select import resolve
from ireeharness.errors import UsageError
from ireeharness.host import releases
from ireeharness.results import Lane, Limits, Report
from ireeharness.results.report import COMPILE_ERROR, Bisection, Transition
from ireeharness.trials.baseline import held_to
from ireeharness.trials.sameness import across_releases
from ireeharness.trials.search.answers import Answer
from ireeharness.trials.search.edges import Search, spread
from ireeharness.trials.search.points import PointTester, SearchOptions
from ireeharness.workload import Workload

Part = Literal["compiler", "runtime"]


def bisect(
    workload: Workload,
    lane: Lane | None = None,
    limits: Limits | None = None,
    *,
    first: str | None = None,
    last: str | None = None,
    only: Part | None = None,
    every: bool = False,
    options: SearchOptions | None = None,
) -> Report:
    """Finds each change of outcome from `first` to `last`; by default, over all the releases.

    With `only`, the other part stays at the lane's release. With `every`, each release is tested,
    which also finds a change that is undone between two releases that agree.
    """
    lane, limits, options = lane or Lane(), limits or Limits(), options or SearchOptions()
    versions = between(first, last, releases.candidates())
    only = _part(workload, lane, only)
    notes = [_what_varies(lane, only)] if only or lane.iree or lane.iree_runtime else []
    workload = held_to(workload, options.against, lane, limits)
    lanes = [_moved(lane, version, only) for version in versions]
    tester = PointTester(
        lambda point: (workload, lanes[point]),
        versions.__getitem__,
        limits,
        options,
        across_releases,
        refusals_count=True,
    )
    ends, refused = {0, len(versions) - 1}, set[int]()

    def oracle(point: int, trials: int) -> Answer:
        answer = tester(point, trials)
        if answer.outcome == COMPILE_ERROR or point in tester.misuse:
            refused.add(point)
        # A mistake in the request is not worth installing every release for. A program that is
        # for neither end's compiler looks like one, until --iree says whose it is.
        if ends <= refused and tester.misuse and (only or not lane.iree or len(tester.misuse) > 1):
            raise tester.misuse[max(tester.misuse)]
        if point in tester.misuse and _is_unreadable(workload, lanes[point], limits):
            return Answer(COMPILE_ERROR, certain=True)
        return answer

    search = Search(oracle, 0, len(versions) - 1, options.confidence)
    interrupted = False
    try:
        search.run(spread(search.low, search.high))
        if every:
            for point in spread(search.low, search.high):
                search.visit(point)
            search.settle()
    except KeyboardInterrupt:
        interrupted = True
        notes.append("It was interrupted, so the changes are not narrowed down or confirmed.")
    edges = search.edges()
    transitions = [
        Transition(
            last=versions[edge.last],
            first=versions[edge.first],
            before=edge.before,
            after=edge.after,
            untestable=list(versions[edge.last + 1 : edge.first]),
        )
        for edge in edges
    ]
    notes += [
        f"The change after {change.last} may lie in a release that gave no answer: "
        f"{', '.join(change.untestable)}."
        for change in transitions
        if change.untestable
    ]
    shown = [point for edge in edges for point in (edge.last, edge.first)] or sorted(tester.results)
    return Report(
        command="bisect",
        workload=workload.name,
        lanes=tester.lanes(search, shown),
        notes=notes if interrupted else [*notes, *tester.notes(search)],
        interrupted=interrupted,
        bisect=Bisection(
            transitions=transitions,
            samples=tester.samples(search),
            error_rate=None if interrupted else search.error_rate(),
        ),
    )


def between(first: str | None, last: str | None, candidates: Sequence[str] = ()) -> Sequence[str]:
    """The releases of a range, and those of the candidates that lie in it, oldest first."""
    known = sorted({*releases.KNOWN, releases.installed_version()}, key=releases.order)
    start = releases.get(known[0] if first is None else first).version
    newest = max([known[-1], *candidates], key=releases.order)
    end = releases.get(newest if last is None else last).version
    if last is None:
        end = max(start, end, key=releases.order)
    if releases.order(start) > releases.order(end):
        raise UsageError(
            f"--from {start} is later than --to {end}",
            "Give the older release first: fixes are found as well as regressions.",
        )
    versions = sorted({*known, *candidates, start, end}, key=releases.order)
    return versions[versions.index(start) : versions.index(end) + 1]


def _part(workload: Workload, lane: Lane, only: Part | None) -> Part | None:
    if workload.is_executable:
        raise UsageError(
            "An executable has its own IREE built in, so no release can be put in its place",
            "Give its module, or rebuild it under `git bisect run ireeharness run -- PROGRAM`.",
        )
    if lane.compiler and (only == "compiler" or lane.runtime):
        raise UsageError(
            "--compiler fixes the compiler, so only the releases' runtimes can be varied",
            "Leave out --compiler. To search your own commits, use `git bisect run` with "
            "`ireeharness run --compiler`.",
        )
    prebuilt = workload.is_prebuilt
    if prebuilt and (only == "compiler" or lane.runtime):
        raise UsageError(
            f"{workload.name} is already compiled, so only PyPI's runtimes can be varied",
            "Give its MLIR source, or leave out --only and --runtime.",
        )
    if lane.runtime and only == "runtime":
        raise UsageError("--runtime fixes the runtime", "Leave out either it or --only runtime.")
    return "runtime" if prebuilt or lane.compiler else "compiler" if lane.runtime else only


def _is_unreadable(workload: Workload, lane: Lane, limits: Limits) -> bool:
    """The installed compiler's refusal of old syntax, or of an old flag, counts as bad usage."""
    try:
        compile_workload(workload, resolve(workload, lane), limits)
    except UsageError:
        return not workload.is_prebuilt
    return False


def _moved(lane: Lane, version: str, only: Part | None) -> Lane:
    if only == "runtime":
        return lane.replace(iree_runtime=version)
    held = _held_runtime(lane) if only == "compiler" and not lane.runtime else None
    return lane.replace(iree=version, iree_runtime=held)


def _held_runtime(lane: Lane) -> str:
    return releases.get(lane.iree_runtime or lane.iree).version


def _what_varies(lane: Lane, only: Part | None) -> str:
    if lane.compiler:
        return f"Only the runtime varies: every release is given the module from {lane.compiler}."
    if only == "runtime":
        return "Only the runtime varies: every release is given the same module."
    if only == "compiler":
        return f"Only the compiler varies. The runtime is {lane.runtime or _held_runtime(lane)}."
    return "The compiler and the runtime vary together: --iree holds one only with --only."
