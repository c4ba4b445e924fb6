"""Plays a workload's calls on XLA, keeping the modules' globals between them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from iree.compiler import ir

from ireeharness.errors import CannotTest
from ireeharness.reference import tensors
from ireeharness.reference.child import backend
from ireeharness.reference.child.editor import Rewrite, dtype_of, is_tensor
from ireeharness.reference.child.unit import Program, Unit
from ireeharness.reference.job import Arrays, Job, play
from ireeharness.workload import Call, Value
from ireeharness.workload.spec import Intermediate

_PARAMETER = re.compile(r'#\w+\.parameter\.named<(?:("(?:[^"\\]|\\.)*")::)?("(?:[^"\\]|\\.)*")')


@dataclass
class _Function:
    program: Program
    unit: Unit
    rewritten: bool
    executable: Any = None


class Machine:
    """The workload's programs, after `rewrites`."""

    def __init__(self, job: Job, programs: Sequence[Program], rewrites: Sequence[Rewrite]) -> None:
        self._job = job
        self._programs = programs
        self._rewrites = rewrites
        self._functions: dict[object, _Function] = {}
        self._traced: int | None = None
        self._latest: _Function

    @property
    def translated(self) -> bool:
        return any(function.unit.translated for function in self._functions.values())

    def is_changed(self, plain: dict[int, Arrays]) -> bool:
        """Whether the last rewrite finds anything to do. `plain` supplies the inputs' shapes."""

        def prepare(index: int, call: Call, inputs: Arrays) -> Arrays:
            self._function(call.function, inputs)
            return plain.get(index, [])

        play(self._job.calls, prepare, self._job.stop_below)
        return any(function.rewritten for function in self._functions.values())

    def run(self, choice: int = 0) -> dict[int, Arrays]:
        state: dict[tuple[str, str], Any] = {}

        def invoke(index: int, call: Call, inputs: Arrays) -> Arrays:
            function = self._latest = self._function(call.function, inputs, index == self._traced)
            unit, program = function.unit, function.program
            if function.executable is None:
                function.executable = backend.load(str(unit.editor.module))
            for name in unit.reads:
                if (program.name, name) not in state:
                    state[program.name, name] = self._first_value(program.globals[name])
            given = [*inputs, *(state[program.name, name] for name in unit.reads), np.array(choice)]
            types = [dtype_of(argument.type) for argument in unit.editor.body.arguments]
            outputs = backend.execute(
                function.executable,
                [tensors.as_type(value, kind) for value, kind in zip(given, types, strict=True)],
            )
            count = len(outputs) - len(unit.writes)
            state.update(
                zip(((program.name, n) for n in unit.writes), outputs[count:], strict=True)
            )
            return [np.asarray(output) for output in outputs[:count]]

        return play(self._job.calls, invoke, self._job.stop_below)

    def trace(self) -> list[Intermediate]:
        """Each tensor that the last call computes."""
        self._traced = len(self._job.calls) - 1
        arrays, exposed = self.run()[self._traced], self._latest.unit.exposed
        extra = arrays[len(arrays) - len(exposed) :]
        return [
            Intermediate(*origin, Value.of(a)) for origin, a in zip(exposed, extra, strict=True)
        ]

    def _function(self, name: str, inputs: Arrays, expose: bool = False) -> _Function:
        shapes = tuple(array.shape for array in inputs)
        if (name, shapes, expose) not in self._functions:
            program, function = self._find(name)
            unit = program.unit(function, shapes, expose)
            for rewrite in self._rewrites:
                unit.editor.changed = False
                rewrite(unit.editor)
                unit.editor.inline()
            self._functions[name, shapes, expose] = _Function(program, unit, unit.editor.changed)
        return self._functions[name, shapes, expose]

    def _find(self, name: str) -> tuple[Program, str]:
        main, name = self._programs[-1], name.removeprefix("@")
        name = name or (main.functions[0] if len(main.functions) == 1 else "main")
        if name in main.functions:
            return main, name
        module, _, function = name.partition(".")
        for program in reversed(self._programs):
            if program.name == module and function in program.functions:
                return program, function
        raise CannotTest(f"The program has no public function {name}")

    def _first_value(self, variable: Any) -> Any:
        kind = variable.attributes["type"].value
        shape, dtype = (kind.shape if is_tensor(kind) else ()), dtype_of(kind)
        if "initial_value" not in variable.attributes:
            return np.zeros(shape, dtype)
        first = variable.attributes["initial_value"]
        if match := _PARAMETER.match(str(first)):
            scope, key = (ir.Attribute.parse(part or '""').value for part in match.groups())
            return tensors.parameter(self._job.parameters, scope, key, shape, dtype)
        return backend.constant(first) if is_tensor(kind) else np.array(first.value, dtype)
