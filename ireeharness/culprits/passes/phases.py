"""Narrows the phases of compilation that can hold the fault, with the help of lanes that pass."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ireeharness.compiler.devices import CPU_BACKENDS
from ireeharness.compiler.tools import compiler_of
from ireeharness.culprits.halving import Outcome, narrow
from ireeharness.culprits.passes.outcomes import Outcomes
from ireeharness.culprits.passes.split import PhaseFails, SplitCompile
from ireeharness.culprits.search import Failure, Lead
from ireeharness.results import Lane

_NAMES_A_TARGET = re.compile(rb"(?m)^.*#hal\.(?:device|executable)\.target<.*\n")


@dataclass
class Bounds:
    """Indices of phases. The fault comes in after `right`, and by the end of `wrong`."""

    right: int
    wrong: int
    """One past the last phase, until an experiment lowers it."""
    because: str = ""
    """A sentence on the experiment that last moved either."""

    def suspects(self, split: SplitCompile) -> range:
        return range(self.right + 1, min(self.wrong + 1, len(split.phases)))


def other_lanes(failure: Failure, guesses: bool) -> Iterator[Lane]:
    """Those that compile in another way and may pass, the ones with the same compiler first.

    With `guesses`, they include the other CPU backend and the installed release.
    """
    lane = failure.lane
    lanes = [failure.good] if failure.good else []
    if guesses and lane.on_cpu:
        lanes += [lane.on_driver(lane.hal_driver, backend) for backend in CPU_BACKENDS]
    if guesses:
        lanes.append(lane.replace(iree=None, iree_runtime=None, compiler=None))
    distinct = {_how_compiled(one): one for one in reversed([lane, *lanes])}
    del distinct[_how_compiled(lane)]
    yield from sorted(distinct.values(), key=lambda one: compiler_of(one) is not compiler_of(lane))


def narrow_with(
    good: Lane, split: SplitCompile, outcomes: Outcomes, bounds: Bounds, lead: Lead
) -> None:
    """Moves the bounds as far as a lane that passes allows."""
    if len(bounds.suspects(split)) < 2:
        return
    if compiler_of(good) is split.compiler:
        _by_same_ir(good, split, outcomes, bounds, lead)
    else:
        _by_handing_over(good, split, outcomes, bounds, lead)


def _by_same_ir(
    good: Lane, split: SplitCompile, outcomes: Outcomes, bounds: Bounds, lead: Lead
) -> None:
    """IR that a passing lane has too, but for its target, can be made into the right results."""
    same = bounds.right
    theirs = SplitCompile(outcomes.failure, good, split.folder)
    with suppress(PhaseFails):
        for index in bounds.suspects(split)[:-1]:
            if _without_target(theirs.ir(index)) != _without_target(split.ir(index)):
                break
            same = index
    if same > bounds.right:
        other = good.target_backend != outcomes.failure.lane.target_backend
        name = good.target_backend if other else "another lane"
        bounds.right = same
        bounds.because = (
            f"The IR up to the end of {split.phases[same]} is that of {name}, which is right."
        )
        lead.remark(f"the IR of {name}", "pass", f"the same up to the end of {split.phases[same]}")


def _by_handing_over(
    good: Lane, split: SplitCompile, outcomes: Outcomes, bounds: Bounds, lead: Lead
) -> None:
    """The failing compiler does the early phases, and the good one the rest."""
    name = f"IREE {compiler_of(good).name}"

    def hand_over(index: int) -> Outcome:
        outcome = outcomes.of(split.ir(index), split.starting_after(index), good)
        if outcome is not Outcome.UNKNOWN:
            is_right = outcome is Outcome.RIGHT
            experiment = f"{name} after the phase {split.phases[index]}"
            lead.remark(experiment, "pass" if is_right else "fail", outcome.value)
        return outcome

    right, wrong = narrow(bounds.right, bounds.wrong, hand_over)
    said = (
        [f"is right when it takes over after {split.phases[right]}"] if right > bounds.right else []
    )
    if wrong < bounds.wrong:
        said.append(f"fails too when it takes over after {split.phases[wrong]}")
    if said:
        bounds.right, bounds.wrong = right, wrong
        bounds.because = f"{name} passes, and {', but '.join(said)}."


def _how_compiled(lane: Lane) -> object:
    return compiler_of(lane), lane.target_backend, lane.compile_flags


def _without_target(ir: Path) -> bytes:
    return _NAMES_A_TARGET.sub(b"", ir.read_bytes())
