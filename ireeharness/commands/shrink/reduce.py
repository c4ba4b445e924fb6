"""Reduces the MLIR of a program that the compiler crashes on, hangs on or refuses."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ireeharness.commands.shrink.cuts import reductions
from ireeharness.compiler.ir import bindings
from ireeharness.compiler.tools import Compiler
from ireeharness.errors import CannotTest
from ireeharness.host import cache, releases
from ireeharness.workload import Call, Workload

_CHILD = "ireeharness.compiler.ir.operations"


class Reducer:
    """`accept` is given each smaller program, and says whether the compiler fails on it alike.

    Each of them parses and verifies. `keep_constants` is for a refusal: many ops are refused in the
    same words once a constant operand has become an argument, which would be another fault.
    """

    def __init__(
        self, compiler: Compiler, accept: Callable[[Path], bool], keep_constants: bool = False
    ) -> None:
        self._accept, self._keep_constants = accept, keep_constants
        self._site = compiler.python_packages() or releases.get().site("compiler")

    def reduce(self, program: Path) -> None:
        """From the functions inwards, and again until nothing more goes."""
        inlined, _ = self._rewrite("inline", program)
        if inlined and self._accept(inlined):
            program = inlined
        while True:
            start, depth = program, 0
            while (smaller := self._cut_at(program, depth)) is not None:
                program, depth = smaller, depth + 1
            if program == start:
                return

    def with_calls(self, workload: Workload) -> Workload:
        """The old calls no longer fit, so there is one of the first function, without inputs."""
        name = bindings.call(f"{_CHILD}:entry", self._site, source=workload.program)
        return replace(workload, calls=(Call(name or "main"),), stop_below=None, parameters=())

    def _cut_at(self, program: Path, depth: int) -> Path | None:
        """`None` if the program is not so deep."""
        _, number = self._rewrite("count", program, depth=depth)
        best = program

        def still_fails(kept: list[int]) -> bool:
            nonlocal best
            if not kept and depth < 2:
                return False
            try:
                candidate, _ = self._rewrite(
                    "cut", program, depth=depth, kept=kept, keep_constants=self._keep_constants
                )
            except CannotTest:  # the bindings crash on some invalid programs
                return False
            if failed := candidate is not None and self._accept(candidate):
                best = candidate or best
            return failed

        for _ in reductions(range(number), still_fails):
            pass
        return best if number else None

    def _rewrite(self, function: str, program: Path, **more: object) -> tuple[Path | None, Any]:
        with cache.scratch() as folder:
            target = folder / "reduced.mlir"
            answer = bindings.call(
                f"{_CHILD}:{function}", self._site, source=program, target=target, **more
            )
            written = target.exists() and cache.store("program", target.name, target.read_bytes())
        return written or None, answer
