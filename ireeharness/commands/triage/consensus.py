"""Finds out what the results should be: from the reference, or else by a vote of the lanes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from ireeharness.commands.triage import flag_changes, variations
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.errors import CannotTest, InputRefused, MachineTrouble, UsageError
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


def judges_results(workload: Workload, run: LaneRun) -> bool:
    """Whether anything would notice if the run's results were wrong."""
    has_checks = bool(run.setting and run.setting.compiled and run.setting.compiled.checker)
    has_expected = any(due not in (None, NULL) for call in workload.calls for due in call.expected)
    return has_checks or has_expected or expects_everything(workload, run)


def consult_once(study: Investigation) -> bool:
    """As `consult_outside`, and false if the reference has had its turn or there is none."""
    if study.reference_was_asked or study.workload.reference is None:
        return False
    return consult_outside(study)


def consult_outside(study: Investigation) -> bool:
    """Holds the workload to its reference's results. False if that cannot run the program."""
    workload, study.reference_was_asked = study.workload, True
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
    reference, asked = workload.reference, study.reference_was_asked
    if asked or symptom.finding.in_compiler or not (reference and reference.refuses_inputs):
        return
    study.reference_was_asked = True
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
    workload, study.reference_ran = study.workload, True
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
    newest, is_older = variations.newest(), variations.has_later_release(lane)
    compiles = not (study.workload.is_prebuilt or study.workload.is_executable or lane.launcher)
    if not (compiles and (is_older or lane.compiler)):
        return False
    stock = lane.replace(iree=newest, compiler=None, iree_runtime=None, runtime=None, engine=None)
    name, why = f"IREE {newest}", None
    run = study.run(name, stock, allowance=study.seconds_left * _SHARE)
    if run.result.status == "fail":
        study.set_aside(name, run)
        return False
    if not (run.trial and run.result.status == "pass"):
        why = (run.result.reason or "").partition("\n")[0][:200]
    elif not _passes_its_checks(study, name, stock, study.workload):
        why = "A check found a fault in its kernels, so its results prove nothing."
    elif not own.agrees_with(run):  # the newest release has faults too
        backend = "llvm-cpu" if lane.target_backend == "vmvx" else "vmvx"
        other, other_name = stock.on_driver("local-sync", backend), f"{backend} with {name}"
        witness = study.run(other_name, other, allowance=study.seconds_left * _SHARE)
        variations.discount_own_doing(witness, stock)
        if witness.result.status == "fail":
            study.set_aside(other_name, witness)
        elif witness.result.status == "pass" and not run.agrees_with(witness):
            why = "It gives other results, but its two backends disagree with each other."
    if why or not run.trial:
        study.remark(f"{name}, for a second opinion", "skip", why or "")
        return False
    study.record(name, run, "a second opinion, which every lane is held to")
    study.workload = judge.expecting(study.workload, run.trial.results, name)
    study.second_opinion = name
    return True


def _passes_its_checks(study: Investigation, name: str, lane: Lane, workload: Workload) -> bool:
    """False if its kernels stray or race. Then it may compute anything, and the same each time."""
    for experiment in variations.KERNEL_CHECKS if lane.target_backend == "llvm-cpu" else ():
        try:
            (checked,) = variations.lanes(experiment, workload, lane, {})
        except CannotTest:
            break
        label = f"{name}, under {checked.sanitizer}"
        run = study.run(
            label, checked, workload=workload, allowance=study.seconds_left * _SHARE / 2
        )
        if any(finding.site == "kernel" for finding in run.result.findings):
            study.set_aside(label, run)
            return False
    return True


def vote(study: Investigation, runs: Sequence[LaneRun]) -> bool:
    """Makes the lanes each other's reference. False if they differ and nothing says who is right.

    Neither backend is an oracle. A result counts as right when both of them give it. The kernels
    of `runs` have passed their checks, where those can run.
    """
    voters = [run for run in runs if run.trial and run.result.status == "pass"]
    if not voters:
        return True
    winners, decided = voters, True
    if not all(voters[0].agrees_with(other) for other in voters[1:]):
        for name, workload, lane in _tie_breakers(study, list(voters)):
            if _majorities(voters):
                break
            run = study.run(name, lane, workload=workload, allowance=study.seconds_left * _SHARE)
            study.record(name, run, "run to break a tie")
            if run.result.status == "pass" and _passes_its_checks(study, name, lane, workload):
                voters.append(run)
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


def _tie_breakers(
    study: Investigation, voters: Sequence[LaneRun]
) -> Iterator[tuple[str, Workload, Lane]]:
    """Each backend without the user's flags, then for another CPU, then on another release."""
    workload = study.workload
    by_backend = {v.result.backend: v.result.lane for v in reversed(voters) if v.result.lane}
    lanes = [lane.replace(engine=None) for lane in by_backend.values()]
    for lane in lanes:
        if removed := flag_changes.of_compiler(workload, lane):
            yield (
                f"{lane.target_backend} without your flags",
                flag_changes.workload_without(removed, workload),
                flag_changes.lane_without(removed, workload, lane),
            )
    for experiment, lane in product((X.GENERIC_CPU, X.OTHER_RELEASE), lanes):
        with suppress(CannotTest, variations.NotApplicable):
            (other,) = variations.lanes(experiment, workload, lane, {})
            change = variations.name_of(experiment, other, lane)
            yield f"{other.target_backend} with {change}", workload, other
