"""Says whether a refusal is the compiler's fault, rather than the program's or the setup's."""

from pathlib import Path

from ireeharness.compiler.compile import compile_as_stock
from ireeharness.compiler.flags import override
from ireeharness.compiler.invoke import Declined, Refused, parses
from ireeharness.compiler.tools import compiler_of
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache
from ireeharness.results import Fault, Lane, Limits
from ireeharness.workload import Workload

# One kernel, in ops that every release and backend takes.
_TRIVIAL = b"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
_AFTER_FAILURE = ("--mlir-print-ir-after-failure", "--mlir-elide-elementsattrs-if-larger=8")


def require_compilers_fault(
    refused: Refused, workload: Workload, lane: Lane, limits: Limits
) -> None:
    """Raises `UsageError` if the program is not valid, and `CannotTest` for any other cause."""
    program, cause = refused.program, refused.cause.rstrip(".")

    def is_refused_alike(program: Path) -> bool:
        again = _refusal(workload, lane, limits, program)
        return again is not None and again.finding.signature == refused.finding.signature

    if is_refused_alike(cache.store("program", "trivial.mlir", _TRIVIAL)):
        raise CannotTest(
            f"{cause}. It says the same of a program that only adds two tensors",
            "Check the flags, and that this compiler has the backend and a linker that works.",
        )
    if not (refused.compiler.is_current or _has_read(refused, workload, lane, limits)):
        if not parses(compiler_of(Lane()), program):
            raise UsageError(f"{program} is not valid MLIR: {cause}", refused.next_step)
        if refused.is_located:  # the parser and the verifier always say where
            raise CannotTest(
                f"{cause}. It cannot read the program, though the installed release can",
                "Use a compiler of the same age as whatever wrote the program.",
            )
    if not is_refused_alike(program):
        raise CannotTest(
            f"{cause}. That does not come without the flags that this lane's checks add",
            "Leave out --sanitizer." if lane.sanitizer != "plain" else "Try --no-probe.",
        )


def _refusal(workload: Workload, lane: Lane, limits: Limits, program: Path) -> Refused | None:
    try:
        compile_as_stock(workload, lane, limits, program)
    except Refused as refused:
        return refused
    except (Declined, Fault):
        pass
    return None


def _has_read(refused: Refused, workload: Workload, lane: Lane, limits: Limits) -> bool:
    """Where there is no iree-opt to ask, a pass that fails shows that the program was read."""
    if refused.compiler.has_own("iree-opt"):
        return parses(refused.compiler, refused.program)
    telling = lane.replace(compile_flags=tuple(override(lane.compile_flags, _AFTER_FAILURE)))
    again = _refusal(workload, telling, limits, refused.program)
    log = again and again.finding.log
    return bool(log and b"IR Dump After" in Path(log).read_bytes())
