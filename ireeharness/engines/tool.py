"""The `tool` engine: any `iree-run-module`, one process for each trial."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from ireeharness.compiler.compile import compile_program
from ireeharness.diagnostics import ending
from ireeharness.engines import sequence, status
from ireeharness.engines.base import Trial
from ireeharness.engines.monitor import Monitor
from ireeharness.engines.oneshot import OneShotRunner
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache, releases
from ireeharness.host.child import Argv, Ended
from ireeharness.workload import dtypes, values
from ireeharness.workload.binding import SCALAR_TYPES, declared_types
from ireeharness.workload.values import NULL, Value

# Small values go on the command line, where a person can read them.
_INLINE_ELEMENTS = 64
_NO_NPY = ("bf16", "f8", "x")
_PRINTED = re.compile(r"^(?:(?:\d+x)*[a-z]+\d\w*=.*|\(null\)|\(no printer\))$", re.MULTILINE)

SEQUENCE_FLAGS = ("--iree-hal-target-backends=vmvx",)
"""For the module that makes the calls, which has no kernels of its own."""


def input_flag(value: Value, file: Path) -> str:
    """The `--input` for a value. A large one is written to `file`, with a suffix added."""
    finite = not dtypes.is_float(value.dtype) or value.is_splat or not np.isnan(value.array).any()
    if value.scalar or value.is_splat or (value.array.size <= _INLINE_ELEMENTS and finite):
        return f"--input={value.spell()}"
    if value.dtype.startswith(_NO_NPY) or value.storage:
        values.write(value, path := file.with_suffix(".bin"))
        return f"--input={'&' * value.storage}{value.type}=@{path}"
    values.write(value, path := file.with_suffix(".npy"))
    return f"--input=@{path}"


def stock_flags(
    setting: Setting, folder: Path, place: Callable[[Path], Path] = lambda file: file
) -> list[str]:
    """The flags with which iree-run-module makes all the calls. Large inputs go into `folder`.

    `place` gives the path by which to name a module or a parameter file.
    """
    calls, modules = setting.calls, list(setting.modules)
    if sequence.is_needed(calls):
        sequencer = sequence.build(calls)
        source = cache.store("calls", "calls.mlir", sequencer.source.encode())
        release = releases.get(setting.lane.iree)
        modules.append(compile_program(release, source, SEQUENCE_FLAGS, setting.limits))
        function, inputs = sequence.FUNCTION, sequencer.inputs
    else:
        function = calls[0].function.name
        inputs = tuple(given for given in calls[0].inputs if isinstance(given, Value))
    return [
        f"--device={setting.lane.hal_driver}",
        *(f"--module={place(module)}" for module in modules),
        *(parameters_flag(scope, place(path)) for scope, path in setting.workload.parameters),
        f"--function={function}",
        *(input_flag(value, folder / f"input{number}") for number, value in enumerate(inputs)),
        *setting.run_flags,
    ]


def parameters_flag(scope: str, path: Path) -> str:
    return f"--parameters={scope}={path}" if scope else f"--parameters={path}"


class ToolRunner(OneShotRunner):
    def __init__(self, setting: Setting, tool: Path) -> None:
        super().__init__(setting)
        self._tool = tool
        several = len(setting.modules) > 1 or sequence.is_needed(setting.calls)
        if several and not setting.runtime_release.at_least("20230524.529"):
            raise CannotTest(
                f"iree-run-module {setting.runtime_release.version} loads only one module",
                "Use a workload of one call, or a later release.",
            )
        # Each result's call, and the type to print it as if it cannot go into a .npy file.
        self._outputs: list[tuple[int, str | None]] = []
        for index, call in enumerate(setting.calls):
            declared = declared_types(call.function, results=True)
            for number, letter in enumerate(call.function.results):
                element = declared[number][1] if declared else ""
                printed = element if element.startswith(_NO_NPY) else SCALAR_TYPES.get(letter)
                self._outputs.append((index, printed))

    def _command(self, folder: Path) -> Argv:
        outputs = [
            "--output=-" if printed else f"--output=@{folder / f'output{number}.npy'}"
            for number, (_, printed) in enumerate(self._outputs)
        ]
        everything = "--output_max_element_count=2147483647"
        printing = [everything] if any(printed for _, printed in self._outputs) else []
        return [self._tool, *stock_flags(self.setting, folder), *outputs, *printing]

    def _read(self, monitor: Monitor, trial: Trial, ended: Ended) -> None:
        called = "EXEC @" in ended.output or "invoking function" in ended.output
        if ended.returncode == 0 or (trial.findings and self._wrote_all(monitor.folder, ended)):
            self._read_results(monitor.folder, trial, ended.output)
        elif ended.returncode > 0 and not trial.findings:
            if status.has_status(ended.output):
                opening = re.search(r"creating (?:device|driver)|no driver", ended.output)
                phase: status.Phase = "call" if called else "open" if opening else "load"
                finding = status.judge(ended.output, phase, self.setting)
            elif called:
                finding = ending.crash(ended, None, self.who)
            else:
                raise CannotTest(f"{self._tool} did not start: {ended.output.strip()[-600:]}")
            monitor.add(trial, [finding], ended.output)
        if len(self.setting.calls) == 1:
            # Its output is buffered, so only an orderly failure shows that the call never began.
            loading = ended.returncode > 0 and not called
            step = {"step": "load"} if loading else {"step": self.setting.calls[0].label, "call": 0}
            trial.findings = [msgspec.structs.replace(f, **step) for f in trial.findings]

    def _wrote_all(self, folder: Path, ended: Ended) -> bool:
        """A sanitizer that has reported fails the process at its very end."""
        files = [folder / f"output{n}.npy" for n, (_, p) in enumerate(self._outputs) if not p]
        return ended.returncode > 0 and bool(files) and all(file.exists() for file in files)

    def _read_results(self, folder: Path, trial: Trial, output: str) -> None:
        lines = iter(_PRINTED.findall(output))
        trial.results = {index: [] for index in range(len(self.setting.calls))}
        for number, (call, printed) in enumerate(self._outputs):
            try:
                value = _parse(next(lines), printed) if printed else _load(folder, number)
            except (UsageError, StopIteration) as error:
                raise CannotTest(
                    f"Cannot read result {number} of {self._tool.name}", "Use --engine wheel."
                ) from error
            trial.results[call].append(value)


def _parse(line: str, dtype: str) -> Value:
    if "=" not in line:
        return NULL
    return replace(values.parse(line), scalar=dtype in SCALAR_TYPES.values())


def _load(folder: Path, number: int) -> Value:
    return Value.of(values.parse(f"@output{number}.npy", folder).array.copy())
