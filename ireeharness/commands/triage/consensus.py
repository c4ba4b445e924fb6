"""Finds out what the results should be: from the reference, or else by a vote of the lanes."""

from collections.abc import Sequence
from dataclasses import replace

from ireeharness.commands.triage import variations
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.errors import CannotTest, InputRefused, MachineTrouble, UsageError
from ireeharness.host import releases
from ireeharness.host.extras import MissingExtra
from ireeharness.host.stopping import OutOfTime
from ireeharness.results import Lane
from ireeharness.trials import judge
from ireeharness.trials.lane import LaneRun
from ireeharness.workload import NULL, Results, Workload

# A reference may take this share of what is left of the budget.
_SHARE = 1 / 3


def expects_everything(workload: Workload, run: LaneRun) -> bool:
    calls = run.setting.calls if run.setting else ()
    return all(
        sum(due not in (None, NULL) for due in call.expected) == len(bound.function.results)
        for call, bound in zip(workload.calls, calls, strict=False)
    )


def consult_outside(study: Investigation) -> bool:
    """Holds the workload to its reference's results. False if that cannot run the program."""
    workload = study.workload
    try:
        reference = judge.reference_of(workload)
        results = reference.results(workload, study.seconds_left * _SHARE)
    except InputRefused as refusal:
        _record(study, refusal)
        return False
    except (CannotTest, UsageError) as error:
        study.remark(X.REFERENCE, "skip", reason(error))
        study.reference_needs_time = isinstance(error, OutOfTime)
        return False
    _hold_to(study, results, reference.name)
    detail = f"{reference.name} ran the program; every lane is held to its results"
    study.remark(X.REFERENCE, "pass", detail)
    return True


def reason(error: CannotTest | UsageError) -> str:
    """For the table of experiments."""
    cause = error.cause.partition("\n")[0][:200]
    return f"{cause}. {error.next_step}" if isinstance(error, MissingExtra) else cause


def ask_framework(study: Investigation, symptom: Symptom) -> None:
    """For a symptom that came before the reference's turn. It may refuse the inputs. If not, an
    experiment that gets past the symptom must also give the right results to pass.
    """
    workload, last = study.workload, symptom.finding.call
    asked = any(row.experiment == X.REFERENCE for row in study.evidence)
    reference = workload.reference
    if asked or symptom.finding.in_compiler or not (reference and reference.refuses_inputs):
        return
    calls = workload.calls if last is None else workload.calls[: last + 1]
    try:
        results = reference.results(replace(workload, calls=calls), study.seconds_left * _SHARE)
    except InputRefused as refusal:
        _record(study, refusal)
    except MachineTrouble:
        raise
    except (CannotTest, UsageError) as error:
        study.remark(X.FRAMEWORK, "skip", reason(error))
    else:
        _hold_to(study, results, reference.name)
        study.remark(X.FRAMEWORK, "pass", f"{reference.name} takes them")


def _hold_to(study: Investigation, results: Results, name: str) -> None:
    workload = study.workload
    study.unchecked += dict.fromkeys(
        f"Output {number} of {workload.calls[call].function or workload.name}: it has no one right "
        f"value by {name}, as it depends on a random op or on what is left undefined."
        for call, values in results.items()
        for number, value in enumerate(values)
        if value is NULL
    )
    study.workload = judge.expecting(workload, results, name)


def _record(study: Investigation, refusal: InputRefused) -> None:
    study.refusal = refusal
    study.remark(X.FRAMEWORK, "fail", reason(refusal))


def ask_newest_release(study: Investigation, lane: Lane, own: LaneRun) -> bool:
    """Holds the workload to the newest release's results, if the lane has another compiler."""
    newest = max(releases.KNOWN[-1], releases.installed_version(), key=releases.order)
    is_older = releases.order(releases.get(lane.iree).version) < releases.order(newest)
    compiles = not (study.workload.is_prebuilt or study.workload.is_executable or lane.launcher)
    if not (compiles and (is_older or lane.compiler)):
        return False
    stock = lane.replace(iree=newest, compiler=None, iree_runtime=None, runtime=None, engine=None)
    name, why = f"IREE {newest}", None
    run = study.run(name, stock, allowance=study.seconds_left * _SHARE)
    if not (run.trial and run.result.status == "pass"):
        why = (run.result.reason or run.result.findings[0].message).partition("\n")[0][:200]
    elif not own.agrees_with(run):  # the newest release has faults too
        backend = "llvm-cpu" if lane.target_backend == "vmvx" else "vmvx"
        other = stock.on_driver("local-sync", backend)
        witness = study.run(name, other, allowance=study.seconds_left * _SHARE)
        if witness.result.status == "pass" and not run.agrees_with(witness):
            why = "It gives other results, but its two backends disagree with each other."
    if why or not run.trial:
        study.remark(f"{name}, for a second opinion", "skip", why or "")
        return False
    study.record(name, run, "a second opinion, which every lane is held to")
    study.workload = judge.expecting(study.workload, run.trial.results, name)
    study.second_opinion = name
    return True


def vote(study: Investigation, runs: Sequence[LaneRun]) -> bool:
    """Makes the lanes each other's reference. False if they differ and nothing says who is right.

    Neither backend is an oracle. A result counts as right when both of them give it.
    """
    voters = [run for run in runs if run.trial and run.result.status == "pass"]
    if not voters:
        return True
    winners, decided = voters, True
    if not all(voters[0].agrees_with(other) for other in voters[1:]):
        for experiment in (X.GENERIC_CPU, X.OTHER_RELEASE):
            if not _majorities(voters):
                voters += _more_voters(study, experiment, voters)
        winners = _majorities(voters)
        drivers_differ = len({voter.result.backend for voter in voters}) == 1
        if drivers_differ:  # on one module, the driver without threads has less to get wrong
            winners = [voter for voter in voters if voter.result.driver == "local-sync"][:1]
        decided = bool(winners) and all(winners[0].agrees_with(other) for other in winners)
    winner = winners[0] if decided else voters[0]
    assert winner.trial is not None
    study.workload = judge.expecting(study.workload, winner.trial.results, winner.result.label)
    return decided


def _majorities(voters: Sequence[LaneRun]) -> list[LaneRun]:
    return [
        voter
        for voter in voters
        if any(o.result.backend != voter.result.backend and voter.agrees_with(o) for o in voters)
    ]


def _more_voters(study: Investigation, experiment: X, voters: Sequence[LaneRun]) -> list[LaneRun]:
    more = []
    by_backend = {v.result.backend: v.result.lane for v in reversed(voters) if v.result.lane}
    for lane in by_backend.values():
        try:
            (other,) = variations.lanes(experiment, study.workload, lane, {})
        except (CannotTest, variations.NotApplicable):
            continue
        change = variations.release_name(other) if experiment is X.OTHER_RELEASE else experiment
        name = f"{other.target_backend} with {change}"
        run = study.run(name, other.replace(engine=None), allowance=study.seconds_left * _SHARE)
        study.record(name, run, "run to break a tie")
        more += [run] if run.result.status == "pass" else []
    return more
