"""Whether LLVM's optimisation of the kernels has a part in the fault."""

import re

from ireeharness.culprits.halving import Outcome, narrow
from ireeharness.culprits.passes.outcomes import Outcomes
from ireeharness.culprits.passes.split import SplitCompile

_RAN = re.compile(r"(?m)^BISECT: running pass \(\d+\) (.+?) on ")


def limit_flags(count: int) -> list[str]:
    """LLVM then skips every optional pass after so many. Only one thread keeps them in order."""
    return [f"--opt-bisect-limit={count}", *(["--mlir-disable-threading"] if count else [])]


def first_wrong_pass(split: SplitCompile, outcomes: Outcomes) -> tuple[int, str] | None:
    """For a program that is right with none of LLVM's optional passes: the number and the name of
    the one with which it starts to fail.
    """
    names = _RAN.findall(split.compile(split.ir(0), *limit_flags(-1)).output)
    if not names or outcomes.of(flags=limit_flags(len(names))) is not Outcome.SAME:
        return None
    right, wrong = narrow(0, len(names), lambda count: outcomes.of(flags=limit_flags(count)))
    return (wrong, names[wrong - 1]) if wrong == right + 1 else None
