"""Says whether a refusal is the compiler's fault, rather than the program's or the setup's."""

from pathlib import Path

from ireeharness.compiler.compile import compile_as_stock
from ireeharness.compiler.invoke import Declined, Refused, parses
from ireeharness.compiler.tools import Compiler, compiler_of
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


def require_compilers_fault(
    refused: Refused, workload: Workload, lane: Lane, limits: Limits
) -> None:
    """Raises `UsageError` if the program is not valid, and `CannotTest` for any other cause."""
    compiler, program, cause = refused.compiler, refused.program, refused.cause

    def is_refused_alike(program: Path, lane: Lane) -> bool:
        try:
            compile_as_stock(workload, lane, limits, program)
        except Refused as again:
            return again.finding.signature == refused.finding.signature
        except (Declined, Fault):
            pass
        return False

    trivial = cache.store("program", "trivial.mlir", _TRIVIAL)
    if is_refused_alike(trivial, lane):
        raise CannotTest(
            f"{cause.rstrip('.')}. It says the same of a program that only adds two tensors",
            "Check the flags, and that this compiler has the backend and a linker that works.",
        )
    if not (compiler.is_current or _reads(compiler, refused, workload, lane, limits)):
        if parses(compiler_of(Lane()), program):
            raise CannotTest(cause, "It cannot read the program, which the installed release can.")
        raise UsageError(f"{program} is not valid MLIR: {cause}", refused.next_step)
    if not is_refused_alike(program, lane):
        raise CannotTest(
            f"{cause.rstrip('.')}. That comes only with the flags that this lane's checks add",
            "Leave out --sanitizer." if lane.sanitizer != "plain" else "Try --no-probe.",
        )


def _reads(
    compiler: Compiler, refused: Refused, workload: Workload, lane: Lane, limits: Limits
) -> bool:
    return parses(compiler, refused.program)
