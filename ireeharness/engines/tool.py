"""The `tool` engine: any `iree-run-module`, one process for each trial."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ireeharness.compiler.compile import compile_program
from ireeharness.compiler.tools import compiler_of
from ireeharness.engines import errors, sequence, stock
from ireeharness.engines.base import OnCall, Trial
from ireeharness.engines.monitor import Monitor
from ireeharness.engines.oneshot import OneShotRunner
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache
from ireeharness.host.child import Argv, Ended, describe_exit
from ireeharness.results.finding import LOAD, TEARDOWN
from ireeharness.workload import NULL, Value, dtypes, values
from ireeharness.workload.binding import SCALAR_TYPES, declared_types

_PRINTED = re.compile(r"^(?:(?:\d+x)*[a-z]+\d\w*=.*|\(null\)|\(no printer\))$", re.MULTILINE)
_NOT_FOR_NPY = "unsupported data encoding"


def arguments(
    setting: Setting,
    folder: Path,
    flags: Sequence[str],
    place: Callable[[Path], Path] = lambda file: file,
) -> list[str]:
    """With which iree-run-module makes all the calls. Large inputs go into `folder`.

    `place` gives the path by which to name a module or a parameter file.
    """
    call, modules = sequence.as_one(setting.calls), list(setting.modules)
    if call.source:
        source = cache.store("calls", "calls.mlir", call.source.encode())
        compiler = compiler_of(setting.lane)
        modules.append(compile_program(compiler, source, sequence.FLAGS, setting.limits))

    def store(number: int, suffix: str) -> Path:
        values.write(call.inputs[number], path := folder / f"input{number}{suffix}")
        return path

    return stock.run_arguments(
        setting.lane.hal_driver,
        map(place, modules),
        [(scope, place(path)) for scope, path in setting.workload.parameters],
        call.function,
        [values.spell_or_store(value, partial(store, n)) for n, value in enumerate(call.inputs)],
        flags,
    )


class ToolRunner(OneShotRunner):
    def __init__(self, setting: Setting, tool: Path) -> None:
        super().__init__(setting)
        self._tool = tool
        self._log: Path | None = None
        several = len(setting.modules) > 1 or sequence.as_one(setting.calls).source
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
                as_text = element.startswith(dtypes.NOT_IN_NPY)
                printed = element if as_text else SCALAR_TYPES.get(letter)
                self._outputs.append((index, printed))

    def _run(self, trial: Trial, last: bool, on_call: OnCall) -> None:
        known = None
        while known != self._outputs:
            known, trial.findings = list(self._outputs), []
            super()._run(trial, last, on_call)

    def _print_unwritten(self, folder: Path) -> bool:
        """From now on, prints the first result that the tool could not put into a .npy file.

        A module from the torch dialect declares no types, so only this shows a bf16 result.
        """
        for number, (call, printed) in enumerate(self._outputs):
            file = folder / f"output{number}.npy"
            if not printed and not (file.exists() and file.stat().st_size):
                self._outputs[number] = call, "tensor"
                return True
        return False

    def _command(self, folder: Path, flags: Sequence[str]) -> Argv:
        outputs = [
            "--output=-" if printed else f"--output=@{folder / f'output{number}.npy'}"
            for number, (_, printed) in enumerate(self._outputs)
        ]
        printing = [stock.PRINT_EVERYTHING] if any(printed for _, printed in self._outputs) else []
        if own := next((flag for flag in flags if flag.startswith("--output=")), None):
            raise UsageError(f"{own} cannot go to the runtime", "Give it to `run` itself.")
        return [self._tool, *arguments(self.setting, folder, flags), *outputs, *printing]

    def _read(self, monitor: Monitor, trial: Trial, ended: Ended) -> None:
        if _NOT_FOR_NPY in ended.output and self._print_unwritten(monitor.folder):
            return
        called = "EXEC @" in ended.output or "invoking function" in ended.output
        # Its output is buffered, so only an orderly failure shows that the call never began.
        only_call = 0 if len(self.setting.calls) == 1 else None
        place = LOAD if ended.returncode > 0 and not called else only_call
        if ended.returncode == 0 and not called:  # a flag such as --list_devices ends it early
            raise CannotTest(f"{self._tool.name} ended without making the call", self._advice)
        if ended.returncode == 0:
            self._read_results(monitor.folder, trial, ended.output)
            self._keep_printed(ended)
        elif trial.findings and self._read_if_whole(monitor.folder, trial, ended):
            trial.findings = [
                self._placed(f, TEARDOWN) if f.kind in ("hang", "crash") else f
                for f in trial.findings
            ]
        elif ended.returncode > 0 and not trial.findings:
            if not (called or errors.has_status(ended.output)):
                said = ended.output.strip()[-600:] or describe_exit(ended.returncode)
                raise CannotTest(f"{self._tool} did not start: {said}", self._advice)
            monitor.add_exit(trial, ended, place)
        if len(self.setting.calls) == 1:
            trial.findings = [f if f.step else self._placed(f, place) for f in trial.findings]

    @property
    def _advice(self) -> str:
        if not self.setting.lane.launcher:
            return "Check its flags."
        return "Check --launcher, and that --runtime is for the machine that it runs."

    def _keep_printed(self, ended: Ended) -> None:
        """Once, for a user whose flags ask the tool to print something."""
        flags = stock.run_flags(self.setting.workload, self.setting.lane)
        if not self._log and any(flag.startswith(("--print_", "--trace_")) for flag in flags):
            self._log = cache.store("log", "iree-run-module.log", ended.output.encode())
            self.notes.append(f"What {self._tool.name} printed is in {self._log}")

    def _read_if_whole(self, folder: Path, trial: Trial, ended: Ended) -> bool:
        """Whether the tool had written every result when it failed, so that the calls were over."""
        try:
            self._read_results(folder, trial, ended.output)
        except CannotTest:
            trial.results = {}
        if not self._outputs:  # then nothing shows it
            trial.results = {}
        return bool(trial.results)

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
