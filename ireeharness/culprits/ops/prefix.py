"""Finds the op behind a failure that names none, by cutting the program off after each op."""

import bisect
from collections.abc import Callable
from dataclasses import replace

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

    def still_fails(workload: Workload) -> bool:
        found = failure.run(workload).result.findings
        return any(across_cuts(other) == across_cuts(failure.finding) for other in found)

    lead = Lead()
    if place := first_failing(failure, still_fails):
        lead.culprit, lead.source = Culprit(op=place.op), place.source
        lead.remark(_NAME, "fail", f"it fails with {place.op}, and not before it")
    return lead


def first_failing(failure: Failure, still_fails: Callable[[Workload], bool]) -> Place | None:
    """The op with which the program fails, where it does not if it ends just before.

    `None` if there is none, or if the time runs out. For a failure of the compiler, the workloads
    that `still_fails` is given are only fit to be compiled.
    """
    try:
        program = Program.of(failure.workload, failure.lane)
        functions = _functions(failure, program)
        ends = [(f, at) for f in functions for at in f.ops_among(range(len(f.steps)))]

        def fails(index: int) -> bool:
            """With the ops before that one."""
            function, end = ends[index] if index < len(ends) else (functions[-1], None)
            done = [_cut_off(f, None) for f in functions[: functions.index(function)]]
            seen = still_fails(_workload(failure, program, [*done, _cut_off(function, end)]))
            stopping.check_deadline()  # a trial that was cut short says nothing
            return seen

        with activity("Looking for the op that fails"):
            count = bisect.bisect_left(range(len(ends)), True, key=fails)
            if count == len(ends) > 1 and not fails(count):
                return None  # editing the program loses the failure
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
    kept, rest = function.steps[:end], function.steps[end:]
    pending = [*function.returned, *(value for step in rest for value in step.uses)]
    live = set[int]()
    while pending:
        step = function.maker(value := pending.pop())
        if step and function.makers[value] < end and value not in live:
            live.add(value)
            # A list of tensors cannot be returned, and its items can.
            pending += () if function.types[value].dtype else step.uses
    given = (v for step in kept if step.role == "computes" for v in step.results if v in live)
    passable = tuple(value for value in given if function.is_passable_tensor(value))
    return Edit(function.name, arguments, passable, tuple(range(end)))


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
