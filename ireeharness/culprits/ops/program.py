"""A workload's main program, outlined, from which edited programs are made."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ireeharness.compiler.ir import bindings
from ireeharness.compiler.tools import compiler_of
from ireeharness.culprits.ops.outline import Edit, Function
from ireeharness.errors import CannotTest
from ireeharness.host import cache, releases
from ireeharness.reference.choice import reference_for
from ireeharness.results import Lane
from ireeharness.workload import Call, Workload

_EDITOR = "ireeharness.culprits.ops.editor"
_PROGRAM, _OUTLINE = "program.mlir", "outline"


@dataclass(frozen=True)
class Program:
    path: Path
    """It has its calls inlined, and the user's locations."""
    functions: dict[str, Function]
    site: Path
    """Of the Python bindings that read it."""

    @classmethod
    def of(cls, workload: Workload, lane: Lane) -> "Program":
        """Raises `CannotTest` if it cannot be read."""
        if workload.is_prebuilt or workload.is_executable:
            raise CannotTest("A compiled module cannot be taken apart", "Give its MLIR source.")
        site = compiler_of(lane).python_packages() or releases.get().site("compiler")
        source = workload.program

        def build(folder: Path) -> None:
            found = bindings.call(
                f"{_EDITOR}:outline", site, source=source, target=folder / _PROGRAM
            )
            (folder / _OUTLINE).write_bytes(pickle.dumps(found))

        key = cache.key(_implementation(site), source, str(source))
        folder = cache.fetch("outline", key, f"Reading the ops of {workload.name}", build)
        functions = pickle.loads((folder / _OUTLINE).read_bytes())
        return cls(folder / _PROGRAM, {function.name: function for function in functions}, site)

    def called(self, call: Call) -> Function | None:
        """`None` for a function of another module, or one with branches."""
        name = call.function.removeprefix("@")
        name = name or (next(iter(self.functions)) if len(self.functions) == 1 else "main")
        return self.functions.get(name)

    def edited(self, edits: Sequence[Edit], alone: bool = False, locations: bool = True) -> Path:
        """With `alone`, no other public function stays."""

        def build(folder: Path) -> None:
            how = {"edits": edits, "alone": alone, "locations": locations}
            target = folder / _PROGRAM
            bindings.call(f"{_EDITOR}:edit", self.site, source=self.path, target=target, **how)

        key = cache.key(_implementation(self.site), self.path, edits, alone, locations)
        return cache.fetch("program", key, "Editing the program", build) / _PROGRAM


def with_program(workload: Workload, program: Path, calls: Sequence[Call]) -> Workload:
    """A workload that runs as this one does, and expects only what these calls do."""
    return replace(
        workload,
        program=program,
        calls=tuple(calls),
        reference=workload.reference and reference_for(program),
        stop_below=None,
        check_finite=False,
        least_memory=0,
        signature=None,
        narrate=None,
        save=None,
    )


def _implementation(site: Path) -> object:
    folder = Path(__file__).parent
    return str(site), releases.installed_version(), folder / "editor.py", folder / "outline.py"
