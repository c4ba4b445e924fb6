"""Finds the user's op behind a failure of the compiler."""

import re
from itertools import islice
from pathlib import Path

from ireeharness.compiler import invoke
from ireeharness.compiler.compile import compile_as_stock
from ireeharness.compiler.diagnostic import Diagnostic, stands_for_many
from ireeharness.culprits.halving import Outcome
from ireeharness.culprits.ops.prefix import first_failing
from ireeharness.culprits.ops.program import Program
from ireeharness.culprits.search import Failure, Lead
from ireeharness.errors import CannotTest, MachineTrouble, UsageError
from ireeharness.results import Fault, nodes
from ireeharness.results.report import Place
from ireeharness.workload import Workload

CUTTING = "the program, cut off after each op"

_OP = re.compile(r'(?:^|%[\w$.:-]+ *=) *(?:torch\.operator +)?"?([A-Za-z_]\w*(?:\.[\w$]+)+)')


def find(failure: Failure, error: Diagnostic | None, lead: Lead) -> None:
    place = _located(failure, error) if error else None
    if not place and (place := first_failing(failure, lambda cut: _outcome(failure, cut))):
        lead.remark(CUTTING, "fail", f"it fails with {place.op}, and not before it")
    if place:
        lead.culprit, lead.source = lead.culprit.replace(op=place.op), place.source


def _located(failure: Failure, error: Diagnostic) -> Place | None:
    """The op that the diagnostic points to, where that leaves no doubt."""
    source = failure.finding.source
    if not (source and error.op):
        return None
    if node := nodes.parse(source):
        return Place(node.op, source)
    file, _, line = source.rpartition(":")
    for program in failure.workload.programs:
        if file == str(program) and (op := _on_line(program, int(line))):
            return Place(op, source)
    return _in_outline(failure, source, error.op)


def _on_line(program: Path, number: int) -> str | None:
    with program.open(errors="replace", newline="\n") as lines:
        ops = _OP.findall(next(islice(lines, number - 1, None), ""))
    return ops[0] if len(ops) == 1 and not stands_for_many(ops[0]) else None


def _in_outline(failure: Failure, source: str, refused: str) -> Place | None:
    """A line of Python may have several ops."""
    try:
        functions = Program.of(failure.workload, failure.lane).functions.values()
    except MachineTrouble:
        raise
    except CannotTest:
        return None
    places = (f.steps[at].place for f in functions for at in f.ops_among(range(len(f.steps))))
    ops = {place.op for place in places if place.source == source}
    ops = ops & {refused} or ops
    return Place(ops.pop(), source) if len(ops) == 1 else None


def _outcome(failure: Failure, cut: Workload) -> Outcome:
    try:
        compile_as_stock(cut, failure.lane, failure.limits_now, cut.program)
    except (Fault, invoke.Refused) as failed:
        is_same = failed.finding.signature == failure.finding.signature
        return Outcome.SAME if is_same else Outcome.UNKNOWN
    except (invoke.Declined, UsageError):
        return Outcome.UNKNOWN
    return Outcome.RIGHT
