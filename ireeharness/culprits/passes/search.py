"""Looks for the phase and the pass behind a failure that comes when the module runs.

The cheapest experiments come first: LLVM's optimisation off, then the phases narrowed with lanes
that pass. Passes are then left out, from the last suspect phase back. That order matters: leaving
out a pass before the guilty one may hide the fault too, but none after it can mend the IR.
"""

from dataclasses import replace
from pathlib import Path

from ireeharness.compiler.invoke import shell_safe_scratch
from ireeharness.culprits.halving import Outcome
from ireeharness.culprits.passes import llvm, phases
from ireeharness.culprits.passes.omission import Omissions
from ireeharness.culprits.passes.outcomes import Outcomes
from ireeharness.culprits.passes.phases import Bounds
from ireeharness.culprits.passes.split import CODEGEN, SplitCompile
from ireeharness.culprits.search import Failure, Lead
from ireeharness.errors import CannotTest, HarnessError, MachineTrouble
from ireeharness.host import stopping
from ireeharness.progress import Update, activity
from ireeharness.results import Fault, Status
from ireeharness.results.wording import duration
from ireeharness.trials import judge

_EXPERIMENT = "leaving passes out"
_MORE_TIME = "Raise --budget, or run triage on what `ireeharness shrink` makes of it."

# About how many compilations and runs each part takes.
_TO_NARROW, _TO_FIND_THE_PASS = 8, 30


def find(failure: Failure) -> Lead:
    lead = Lead()
    try:
        with shell_safe_scratch() as folder, activity("Looking for the pass") as update:
            _Search(_expecting(failure), folder, lead, update).run()
    except MachineTrouble:
        raise
    except stopping.OutOfTime:
        lead.remark(_EXPERIMENT, "skip", f"The time ran out. {_MORE_TIME}")
    except (HarnessError, Fault) as error:
        cause = error.cause if isinstance(error, HarnessError) else error.finding.message
        lead.remark(_EXPERIMENT, "skip", f"{cause.rstrip('.')}.")
    return lead


def _expecting(failure: Failure) -> Failure:
    """A module that merely fails no longer may be wrong in another way."""
    workload = failure.workload
    if workload.has_expected or "check" in failure.finding.details:
        return failure
    if workload.reference is None:
        raise CannotTest("Nothing says which results are right. Give --expected-output")
    results = workload.reference.results(workload, stopping.seconds_left() / 2)
    return replace(failure, workload=judge.expecting(workload, results, workload.reference.name))


class _Search:
    """Writes into `lead` as it goes, so that the deadline loses only what is yet to come."""

    def __init__(self, failure: Failure, folder: Path, lead: Lead, update: Update) -> None:
        self._failure, self._lead, self._update = failure, lead, update
        self._outcomes = Outcomes(failure)
        self._split = SplitCompile(failure, failure.lane, folder)
        self._bounds = Bounds(0, len(self._split.phases))
        self._without_llvm = Outcome.UNKNOWN

    def run(self) -> None:
        if self._failure.lane.target_backend == "llvm-cpu" and self._is_in_llvm():
            return
        if len(self._split.phases) == 1:
            raise CannotTest(f"IREE {self._split.compiler.name} cannot compile phase by phase")
        affords = self._outcomes.can_afford
        if not affords(_TO_NARROW):
            raise self._too_long()
        others = phases.other_lanes(self._failure, guesses=affords(_TO_FIND_THE_PASS))
        passing = [lane for lane in others if self._outcomes.of(lane=lane) is Outcome.RIGHT]
        if not (passing or affords(_TO_FIND_THE_PASS)):
            raise self._too_long()
        if not passing and self._failure.finding.kind == "out-of-bounds":
            # Most are of a check that no pass adds, and leaving one out cannot mend that.
            raise CannotTest("No other backend or release that was tried gives the right results")
        self._confirm()
        for good in passing:
            self._update("Looking for the phase of compilation")
            phases.narrow_with(good, self._split, self._outcomes, self._bounds, self._lead)
            self._tell_phases()
        if not affords(_TO_FIND_THE_PASS):
            raise self._too_long()
        for index in reversed(self._bounds.suspects(self._split)):
            if self._has_the_pass(Omissions(self._split, self._outcomes, index)):
                return

    def _is_in_llvm(self) -> bool:
        lead, flags = self._lead, llvm.limit_flags(0)
        with self._outcomes.timed():
            outcome = self._without_llvm = self._outcomes.of(flags=flags)
        if outcome is not Outcome.UNKNOWN:
            status: Status = "pass" if outcome is Outcome.RIGHT else "fail"
            detail = f"with {flags[0]}, {outcome.value}"
            lead.remark("LLVM's optimisation off", status, detail)
        if outcome is not Outcome.RIGHT:
            return False
        lead.culprit = lead.culprit.replace(codegen="llvm")
        lead.summary = (
            f"It is right with LLVM's optimisation off ({flags[0]}), so either that is wrong, or "
            "the kernel that it is given has undefined behaviour."
        )
        if not self._outcomes.can_afford(_TO_FIND_THE_PASS):
            raise self._too_long()
        if found := llvm.first_wrong_pass(self._split, self._outcomes):
            number, name = found
            lead.summary += f" It starts to fail with LLVM's pass number {number:,}, {name}."
            detail = f"right with {' '.join(llvm.limit_flags(number - 1))}, and not with more"
            lead.remark(f"LLVM's passes up to {name}", "fail", detail)
        return True

    def _confirm(self) -> None:
        split, last = self._split, len(self._split.phases) - 1
        with self._outcomes.timed(trials=3):  # each phase also reads and writes the whole IR
            outcome = self._outcomes.of(split.ir(last), split.starting_after(last))
        if outcome is not Outcome.SAME:
            raise CannotTest(
                f"Compiled one phase at a time, it does not fail alike: {outcome.value}"
            )
        self._lead.remark("one phase at a time", "fail", outcome.value)

    def _tell_phases(self) -> None:
        lead, bounds, names = self._lead, self._bounds, self._split.phases
        suspects = [names[index] for index in bounds.suspects(self._split)]
        if not (bounds.because and suspects):
            return
        is_one = bounds.wrong == bounds.right + 1
        where = (
            f"in the phase {suspects[0]}" if is_one else f"after the phase {names[bounds.right]}"
        )
        if not is_one and bounds.wrong < len(names):
            where = f"in one of the phases from {suspects[0]} to {suspects[-1]}"
        lead.summary = f"The fault enters {where}. {bounds.because}"
        in_mlir = set(suspects) <= set(CODEGEN)
        if not in_mlir and self._without_llvm is Outcome.SAME and CODEGEN[-1] in suspects:
            lead.summary += " It fails with LLVM's optimisation off too."
            in_mlir = "stream" not in suspects
        lead.culprit = lead.culprit.replace(
            phase=suspects[0] if is_one else None, codegen="mlir" if in_mlir else None
        )

    def _has_the_pass(self, omissions: Omissions) -> bool:
        lead, phase = self._lead, omissions.phase
        self._update(f"Leaving out passes of the phase {phase}")
        experiment = f"leaving out passes of {phase}"
        if (names := omissions.find()) is None:
            lead.remark(
                experiment, "skip", "iree-opt does not run this phase as iree-compile does."
            )
        elif omissions.tried and not names:
            tried = len(omissions.tried)
            detail = f"none of the {tried} that change the IR could be left out to make it right"
            lead.remark(experiment, "fail", detail)
        if not names or not (kept := omissions.keep(names)):
            return False
        listed = " and ".join(names)
        lead.remark(f"without {listed}", "pass", Outcome.RIGHT.value)
        is_shown = self._bounds.wrong == self._bounds.right + 1
        lead.summary = f"It is right without {listed}, in the phase {phase}."
        if not is_shown and phase != self._split.phases[-1]:
            lead.summary += " That may only keep the program clear of a later pass's fault."
        lead.culprit = lead.culprit.replace(
            pass_name=names[0] if len(names) == 1 else None,
            pass_role="right-without" if len(names) == 1 else None,
            phase=phase,
            codegen="mlir" if phase in CODEGEN else None,
            reproducer=str(kept[0]),
            command=kept[1],
        )
        return True

    def _too_long(self) -> CannotTest:
        cost = self._outcomes.cost
        return CannotTest(
            f"One compilation and run takes {duration(cost)}, so this needs about "
            f"{duration(cost * _TO_FIND_THE_PASS)}. {_MORE_TIME}"
        )
