"""Finds out what the results should be."""

from collections.abc import Sequence

from msgspec.structs import replace

from ireeharness.commands.triage import variations
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.investigation import Lab
from ireeharness.errors import CannotTest, UsageError
from ireeharness.reference import xla
from ireeharness.trials import judge
from ireeharness.trials.lane import Outcome
from ireeharness.workload.spec import Results, Workload
from ireeharness.workload.values import NULL

# A reference may take this share of what is left of the budget.
_SHARE = 1 / 3


def expects_everything(workload: Workload, outcome: Outcome) -> bool:
    calls = outcome.setting.calls if outcome.setting else ()
    return all(
        sum(due not in (None, NULL) for due in call.expected) == len(bound.function.results)
        for call, bound in zip(workload.calls, calls, strict=False)
    )


def consult_outside(lab: Lab) -> None:
    """Makes JAX or XLA the lab's reference, if it can run the program."""
    name = "JAX" if lab.workload.reference else "XLA"
    try:
        lab.reference = name, xla.results(lab.workload, lab.seconds_left * _SHARE)
    except (CannotTest, UsageError) as error:
        lab.remark(X.REFERENCE, "skip", error.cause.partition("\n")[0][:200])
    else:
        lab.remark(
            X.REFERENCE, "pass", f"{name} ran the program; every lane is held to its results"
        )


def vote(lab: Lab, looks: Sequence[Outcome]) -> bool:
    """Makes the lanes each other's reference. False if they differ and nothing says who is right.

    Neither backend is an oracle. A result counts as right when both of them give it.
    """
    voters = [look for look in looks if look.trial and look.result.status == "pass"]
    if not voters:
        return True
    if not all(_agree(voters[0], other) for other in voters[1:]):
        for experiment in (X.GENERIC_CPU, X.OTHER_RELEASE):
            if not _majorities(voters):
                voters += _more_voters(lab, experiment, voters)
        winners = _majorities(voters)
        drivers_differ = len({voter.result.backend for voter in voters}) == 1
        if drivers_differ:  # on one module, the driver without threads has less to get wrong
            winners = [voter for voter in voters if voter.result.driver == "local-sync"][:1]
        if not winners or not all(_agree(winners[0], other) for other in winners):
            lab.reference = voters[0].result.label, _results(voters[0])
            return False
        voters = winners
    lab.reference = voters[0].result.label, _results(voters[0])
    return True


def _results(outcome: Outcome) -> Results:
    return outcome.trial.results if outcome.trial else {}


def _agree(first: Outcome, second: Outcome) -> bool:
    if not (second.trial and second.setting):
        return False
    return not judge.first_real(second.setting, second.trial, _results(first), [], seconds=0)


def _majorities(voters: Sequence[Outcome]) -> list[Outcome]:
    return [
        voter
        for voter in voters
        if any(o.result.backend != voter.result.backend and _agree(voter, o) for o in voters)
    ]


def _more_voters(lab: Lab, experiment: X, voters: Sequence[Outcome]) -> list[Outcome]:
    more = []
    by_backend = {v.result.backend: v.result.lane for v in reversed(voters) if v.result.lane}
    for lane in by_backend.values():
        try:
            (other,) = variations.lanes(experiment, lab.workload, lane, {})
        except (CannotTest, variations.NotApplicable):
            continue
        change = f"IREE {other.iree}" if experiment is X.OTHER_RELEASE else experiment
        name = f"{other.target_backend} with {change}"
        outcome = lab.run(name, replace(other, engine=None), allowance=lab.seconds_left * _SHARE)
        lab.record(name, outcome, "run to break a tie")
        more += [outcome] if outcome.result.status == "pass" else []
    return more
