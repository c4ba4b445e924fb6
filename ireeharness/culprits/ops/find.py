"""The searches for an op that `triage` and `shrink` run, and what they say of it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ireeharness.culprits.ops import cuts, errors, runners, summaries
from ireeharness.culprits.ops.narrowing import Blame, Goal, Narrowing
from ireeharness.culprits.ops.nonfinite import NonFinite
from ireeharness.culprits.ops.program import Program
from ireeharness.culprits.ops.runners import Party
from ireeharness.culprits.ops.watching import Subject
from ireeharness.culprits.ops.wrong import WrongValue
from ireeharness.culprits.search import Failure, Lead
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host import stopping
from ireeharness.progress import activity
from ireeharness.results import Finding
from ireeharness.results.report import Culprit
from ireeharness.trials import judge
from ireeharness.trials.lane import LaneRun
from ireeharness.units import count
from ireeharness.workload import NULL, Value, dtypes

_WRONG = "each op, from IREE's own operands"
_NON_FINITE = "each op's result, for NaNs and infinities"
_IMPRECISE = "each op, in exact arithmetic"

# Of more ops than this, the last one says too little.
_LARGEST_GROUP = 12
_MOST_OPERANDS = 8


def wrong_op(failure: Failure) -> Lead:
    """For a wrong result."""
    return wrong_op_alone(failure, cut_out=False)[0]


def wrong_op_alone(
    failure: Failure, cut_out: bool = True, on_proof: Callable[[], None] = lambda: None
) -> tuple[Lead, Failure | None]:
    """With the failure of that op in a program of its own, if it has one.

    `on_proof` is as for `WrongValue`.
    """
    lead = Lead()
    try:
        narrowing, name = narrow_wrong(failure, on_proof)
        _tell_wrong(lead, failure, narrowing, name)
        return lead, cuts.failing(narrowing.blames, failure, name) if cut_out else None
    except MachineTrouble:
        raise
    except CannotTest as error:
        if not lead.evidence:
            lead.remark(_WRONG, "skip", error.cause)
        return lead, None


def _tell_wrong(lead: Lead, failure: Failure, narrowing: Narrowing, name: str) -> None:
    blame = narrowing.blame
    assert blame is not None
    _describe(lead, narrowing)
    ops = blame.places
    if len(ops) == 1:
        detail = f"{ops[0].op} is the first whose result is not {name}'s"
        lead.summary = f"The first op to go wrong is {ops[0].op}{_when(failure, narrowing)}."
    else:
        detail = f"{count(len(ops), 'op')} together give another result than {name}"
        why = "the time ran out before they were told apart"
        if narrowing.finished:
            why = "their results cannot be looked at one by one"
            if narrowing.hidden:
                why = "the fault goes when the program also returns a value from among them"
        lead.summary = (
            f"It goes wrong in a group of {len(ops)} ops that ends with {ops[-1].op}"
            f"{_when(failure, narrowing)}: {why}."
        )
    lead.remark(_WRONG, "fail", detail)


def narrow_wrong(
    failure: Failure, on_proof: Callable[[], None] = lambda: None
) -> tuple[Narrowing, str]:
    """The search that blamed an op, and its judge's name. Raises `CannotTest` if none did."""
    reason = "No reference can run the program's ops, and no lane was seen to get it right."
    faulty, tolerance = runners.on_lane(failure, failure.lane), failure.workload.tolerance
    for party in _judges(failure):
        question = WrongValue(faulty, party, tolerance=tolerance, on_proof=on_proof)
        narrowing = Narrowing(question)
        if not (why := _attempt(narrowing, failure, "Looking for the first wrong op")):
            return narrowing, party.name
        if question.passed_over and narrowing.finished:
            raise CannotTest(f"Ops differ from {party.name} only where our edits change the fault.")
        if question.judged and narrowing.finished:
            raise CannotTest(f"No op was shown to differ from {party.name} by more than rounding.")
        reason = why
    raise CannotTest(reason)


def non_finite_op(failure: Failure, in_reference: bool) -> Lead:
    """For a NaN or an infinity in a result. With `in_reference`, the reference has it too.

    That then runs the search, as it needs no compiler, and fuses nothing.
    """
    lead, own = Lead(), runners.on_lane(failure, failure.lane)
    for runner in (runners.on_reference, own) if in_reference else (own,):
        narrowing = Narrowing(question := NonFinite(runner))
        if reason := _attempt(narrowing, failure, "Looking for the first NaN or infinity"):
            continue
        assert narrowing.blame is not None
        _describe(lead, narrowing)
        lead.summary = _origin(narrowing.blame, question, _when(failure, narrowing))
        lead.remark(_NON_FINITE, "fail", "the one that reaches the result was followed back")
        return lead
    lead.remark(_NON_FINITE, "skip", reason or "")
    return lead


def unexpected_op(failure: Failure) -> Lead:
    """For a result that is not the expected one, if it is legal and its types explain that."""
    finding, due, run = failure.finding, _expected(failure), failure.run()
    call, output = finding.call or 0, finding.details.get("output", 0)
    if not (due and run.setting and (actual := _actual(run, finding))):
        return Lead()
    try:
        excuse = judge.find_excuse(run.setting, call, output, actual, stopping.seconds_left())
    except MachineTrouble:
        raise
    except CannotTest:
        return Lead()
    if not (excuse and (excuse.agrees or excuse.precision)):
        return Lead()
    if sum(summaries.count_non_finite(actual)) > sum(summaries.count_non_finite(due)):
        return non_finite_op(failure, in_reference=True)
    return _imprecise_op(failure, due)


def op_at(failure: Failure, source: str) -> Lead:
    """For a fault whose line a check has given: the op's name, if that line has only one."""
    try:
        functions = Program.of(failure.workload, failure.lane).functions.values()
    except MachineTrouble:
        raise
    except CannotTest:
        return Lead()
    places = (f.steps[at].place for f in functions for at in f.ops_among(range(len(f.steps))))
    names = {place.op for place in places if place.source == source}
    return Lead(Culprit(op=names.pop())) if len(names) == 1 else Lead()


def _imprecise_op(failure: Failure, due: Value) -> Lead:
    """Where the program's types lose what exact arithmetic would give."""
    lead, finding = Lead(), failure.finding
    call, output = finding.call or 0, finding.details.get("output", 0)
    calls = failure.workload.calls[: call + 1]
    try:
        exact = runners.exactly(replace(failure.workload, calls=calls))
    except MachineTrouble:
        raise
    except CannotTest:
        return lead
    if not exact:
        return lead
    if (missed := errors.measure(due, exact[call][output])) is None or missed.wrong:
        if missed:
            lead.remark("exact arithmetic", "fail", "it does not give the expected output either")
        return lead
    lead.remark("exact arithmetic", "pass", "it gives the expected output")
    lead.summary = "The expected output is what exact arithmetic gives."
    party = Party("exact arithmetic", runners.exactly)
    narrowing = Narrowing(WrongValue(runners.on_lane(failure, failure.lane), party, excuses=False))
    if reason := _attempt(narrowing, failure, "Looking for the op that loses precision"):
        lead.remark(_IMPRECISE, "skip", reason)
        return lead
    blame = narrowing.blame
    assert blame is not None
    _describe(lead, narrowing)
    op, dtype = blame.places[-1].op, blame.actual.dtype
    lead.remark(_IMPRECISE, "fail", f"{op} is the first to stray from it")
    lead.summary += f" {op} is the first to stray from that"
    if dtypes.is_float(dtype):
        lead.summary += f", as it computes in {dtype}, which is too narrow for these values"
    lead.summary += "."
    return lead


def _attempt(narrowing: Narrowing, failure: Failure, doing: str) -> str | None:
    """Why it blamed nothing, if so."""
    try:
        with activity(doing):
            narrowing.start(*_start(failure))
    except MachineTrouble:
        raise
    except CannotTest as error:
        return f"{error.cause.rstrip('.')}."
    return None if narrowing.blame else "It does not show once the program is edited."


def _judges(failure: Failure) -> Iterator[Party]:
    if reference := failure.workload.reference:
        # JAX itself runs only the whole of a program.
        yield Party("XLA" if reference.name == "JAX" else reference.name, runners.on_reference)
    if good := failure.good:
        is_older = good.iree != failure.lane.iree
        yield Party(f"IREE {good.iree}" if is_older else good.label, runners.on_lane(failure, good))


def _start(failure: Failure) -> tuple[Subject, Goal]:
    finding = failure.finding
    if finding.call is None:
        raise CannotTest("It is not known which call has the fault")
    subject = Subject.of(failure.workload, failure.lane, finding.call)
    function = subject.function(subject.calls[-1])
    if "check" in finding.details:
        checks = [step for step in function.steps if step.role == "check"]
        failed = [step for step in checks if step.place.source == finding.source] or checks
        values = tuple(value for step in failed for value in step.operands)
        goal = Goal(tuple(filter(function.is_passable_tensor, values)))
    else:
        values = function.returned[finding.details.get("output", 0) :][:1]
        right = _expected(failure)
        run = right and finding.kind == "wrong-result" and failure.run(failure.workload.unchecked())
        goal = Goal(values, right, _actual(run, finding) if run else None)
    if not goal.values:
        raise CannotTest("The value that is wrong cannot be returned")
    return subject, goal


def _expected(failure: Failure) -> Value | None:
    call, output = failure.finding.call or 0, failure.finding.details.get("output", 0)
    due = next(iter(failure.workload.calls[call].expected[output:]), None)
    return None if due is NULL or "check" in failure.finding.details else due


def _actual(run: LaneRun, finding: Finding) -> Value | None:
    results = run.trial.results.get(finding.call or 0, []) if run.trial else []
    return next(iter(results[finding.details.get("output", 0) :]), None)


def _describe(lead: Lead, narrowing: Narrowing) -> None:
    blame, first = narrowing.blame, narrowing.first
    assert blame is not None
    assert first is not None
    places, values = blame.places, blame.seen.values[blame.call]
    lead.profile = summaries.profile(first)
    if not 0 < len(places) <= _LARGEST_GROUP:
        return
    edge = blame.seen.cone(blame.call, [blame.value]).edge
    used = [n for at in blame.steps for n in blame.function.steps[at].uses if n in edge]
    lead.source = places[-1].source
    lead.culprit = Culprit(
        op=places[-1].op,
        operands=[summaries.of_value(values[n]) for n in dict.fromkeys([*used, *edge])][
            :_MOST_OPERANDS
        ],
        error=blame.error,
        iteration=narrowing.iteration,
        group=places if len(places) > 1 else [],
    )


def _when(failure: Failure, narrowing: Narrowing) -> str:
    first = narrowing.first
    assert first is not None
    when = (
        "" if narrowing.iteration is None else f", in iteration {narrowing.iteration} of its loop"
    )
    calls = first.seen.subject.workload.calls
    if len(calls) == 1:
        return when
    if calls[first.call].role == "step":
        return f"{when}, in step {sum(call.role == 'step' for call in calls[: first.call + 1])}"
    return f"{when}, in call {first.call + 1}"


def _origin(blame: Blame, question: NonFinite, when: str) -> str:
    step = blame.function.maker(blame.value)
    what = "NaN" if summaries.count_non_finite(blame.actual)[0] else None
    if step is None or step.role != "computes":
        holder = "An input" if step is None else "A constant"
        holder = f"The global {step.variable}" if step and step.role == "load" else holder
        return f"{holder} already holds {'a NaN' if what else 'an infinity'}{when}."
    places = blame.places
    maker = places[-1].op if len(places) == 1 else f"One of {len(places)} ops up to {places[-1].op}"
    turning = question.turned_at
    then = f", which {turning.op} turns into NaN" if turning and not what else ""
    return f"{maker} makes the {what or 'infinity'}{when}{then}."
