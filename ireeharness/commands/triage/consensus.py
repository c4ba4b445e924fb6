"""Finds out what the results should be: from the reference, or else by a vote of the lanes."""

from collections.abc import Sequence

from ireeharness.commands.triage import variations
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.investigation import Investigation
from ireeharness.errors import CannotTest, UsageError
from ireeharness.trials import judge
from ireeharness.trials.lane import LaneRun
from ireeharness.workload import NULL, Workload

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
    except (CannotTest, UsageError) as error:
        study.remark(X.REFERENCE, "skip", error.cause.partition("\n")[0][:200])
        return False
    study.workload = judge.expecting(workload, results, reference.name)
    detail = f"{reference.name} ran the program; every lane is held to its results"
    study.remark(X.REFERENCE, "pass", detail)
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
        change = f"IREE {other.iree}" if experiment is X.OTHER_RELEASE else experiment
        name = f"{other.target_backend} with {change}"
        run = study.run(name, other.replace(engine=None), allowance=study.seconds_left * _SHARE)
        study.record(name, run, "run to break a tie")
        more += [run] if run.result.status == "pass" else []
    return more
