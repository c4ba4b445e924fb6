"""Finds the op behind a failure that names none, by cutting the program off after each op."""

import bisect
import functools
from collections.abc import Callable
from dataclasses import replace

from ireeharness.culprits.halving import Outcome
from ireeharness.culprits.ops.outline import Edit, Function
from ireeharness.culprits.ops.program import Program, with_program
from ireeharness.culprits.search import Failure, Lead
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host import stopping
from ireeharness.progress import activity
from ireeharness.results.report import Culprit, Place
from ireeharness.trials.sameness import across_cuts
from ireeharness.workload import Workload

_NAME = "the program, cut off after each op"
_TWIN = "ireeharness_cut_off"


def find(failure: Failure) -> Lead:
    """For an error at run time."""

    def test(workload: Workload) -> Outcome:
        result = failure.run(workload).result
        if across_cuts(failure.finding) in map(across_cuts, result.findings):
            return Outcome.SAME
        return Outcome.RIGHT if result.status == "pass" else Outcome.UNKNOWN

    lead = Lead()
    if place := first_failing(failure, test):
        lead.culprit, lead.source = Culprit(op=place.op), place.source
        lead.remark(_NAME, "fail", f"it fails with {place.op}, and not before it")
    return lead


def first_failing(failure: Failure, test: Callable[[Workload], Outcome]) -> Place | None:
    """The op with which the program fails, where it passes if it ends just before.

    `None` if there is none, or if the time runs out. For a failure of the compiler, the workloads
    that `test` is given are only fit to be compiled.
    """
    try:
        program = Program.of(failure.workload, failure.lane)
        functions = _functions(failure, program)
        ends = [(f, at) for f in functions for at in f.ops_among(range(len(f.steps)))]

        @functools.cache
        def outcome(index: int) -> Outcome:
            """With the ops before that one."""
            function, end = ends[index] if index < len(ends) else (functions[-1], None)
            done = [_cut_off(f, None) for f in functions[: functions.index(function)]]
            seen = test(_workload(failure, program, [*done, _cut_off(function, end)]))
            stopping.check_deadline()  # a trial that was cut short says nothing
            return seen

        with activity("Looking for the op that fails"):
            count = bisect.bisect_left(
                range(len(ends)), True, key=lambda index: outcome(index) is Outcome.SAME
            )
            if count == len(ends) > 1 and outcome(count) is not Outcome.SAME:
                return None  # editing the program loses the failure
            if count > 1 and outcome(count - 1) is not Outcome.RIGHT:
                return None
    except MachineTrouble:
        raise
    except CannotTest:
        return None
    return ends[count - 1][0].steps[ends[count - 1][1]].place if count else None


def _functions(failure: Failure, program: Program) -> list[Function]:
    if failure.finding.in_compiler:
        return list(program.functions.values())
    call = failure.finding.call
    function = None if call is None else program.called(failure.workload.calls[call])
    return [function] if function else []


def _cut_off(function: Function, end: int | None) -> Edit:
    """It returns what the rest would have used, or the compiler would drop that unseen."""
    arguments = tuple(range(function.arguments))
    if end is None:
        return Edit(function.name, arguments, function.returned)
    rest = function.steps[end:]
    pending = [*function.returned, *(value for step in rest for value in step.uses)]
    live, given = set[int](), list[int]()
    while pending:
        step = function.maker(value := pending.pop())
        if step and function.makers[value] < end and value not in live:
            live.add(value)
            if step.role == "computes" and function.is_passable_tensor(value):
                given.append(value)
            else:  # such as a list of tensors, a number or a cast
                pending += step.uses
    return Edit(function.name, arguments, tuple(sorted(given)), tuple(range(end)))


def _workload(failure: Failure, program: Program, edits: list[Edit]) -> Workload:
    workload, call = failure.workload.unchecked(), failure.finding.call
    if failure.finding.in_compiler or call is None:
        return with_program(workload, program.edited(edits, alone=True), workload.calls)
    # Earlier calls need the whole function.
    (edit,) = edits
    name = _TWIN if call else None
    *before, last = workload.calls[: call + 1]
    calls = [replace(c, function=f.name) if (f := program.called(c)) else c for c in before]
    last = replace(last, function=name or edit.function, role="call")
    return with_program(workload, program.edited([edit._replace(name=name)]), [*calls, last])
