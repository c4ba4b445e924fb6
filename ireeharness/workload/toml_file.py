"""Workload files: a sequence of calls on one context. docs/workloads.md gives the format."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Annotated, cast

import msgspec

from ireeharness.errors import UsageError
from ireeharness.units import format_size
from ireeharness.workload import files, values
from ireeharness.workload.options import MissingParam, WorkloadOptions, check_call_count, substitute
from ireeharness.workload.spec import Call, Input, ResultOf, Role, SameAs, Workload
from ireeharness.workload.values import Value

VERSION = 1
MAX_BYTES = 16 << 20

_NEXT_STEP = "docs/workloads.md gives the format."
_Index = Annotated[int, msgspec.Meta(ge=0)]


class _Table(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class InputTable(_Table):
    result_of: str | None = None
    """The name of a call: its latest run is meant."""
    index: _Index = 0
    first: str | None = None
    """The value to take while that call has not yet run."""
    same_as: _Index | None = None


class CallTable(_Table):
    function: str
    name: str | None = None
    inputs: list[str | int | float | InputTable] = []
    expected: list[str | int | float] = []
    expected_from: list[str] = []
    result_names: list[str] = []
    role: Role = "call"
    repeat: Annotated[int, msgspec.Meta(ge=1)] = 1


class WorkloadFile(_Table):
    program: str
    calls: Annotated[list[CallTable], msgspec.Meta(min_length=1)]
    version: int = VERSION
    companions: list[str] = []
    parameters: dict[str, str | list[str]] = {}
    compile_flags: list[str] = []
    cpu_flags: list[str] = []
    run_flags: list[str] = []
    driver: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    """What the command line runs it on, unless `--driver` names another."""
    tolerance: Annotated[float, msgspec.Meta(ge=0)] | None = None
    thresholds: list[str] = []
    check_finite: bool = False
    separate: bool = False
    stop_below: float | None = None
    keep_heap: bool = False
    recorded: list[str] = []
    """The value files that were taken from inside a model."""


def parse(text: str, origin: Path) -> WorkloadFile:
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{origin} is not valid TOML: {error}", _NEXT_STEP) from error
    if isinstance(version := document.get("version", VERSION), int) and version != VERSION:
        raise UsageError(
            f"{origin} has format version {version}, and this release reads version {VERSION}",
            "Upgrade ireeharness, or correct `version`.",
        )
    try:
        return msgspec.convert(document, WorkloadFile)
    except msgspec.ValidationError as error:
        raise UsageError(f"{origin} is not a workload file: {error}", _NEXT_STEP) from error


def read(path: Path) -> WorkloadFile:
    if (size := files.existing(path, "workload file").stat().st_size) > MAX_BYTES:
        raise UsageError(
            f"{path} has {format_size(size)}, and the limit is {format_size(MAX_BYTES)}",
            "Move large values to files, as in @input.npy.",
        )
    return parse(files.read_text(path), path)


def load(path: Path, options: WorkloadOptions) -> Workload:
    file, folder = read(path), path.parent
    workload = Workload(
        name=path.name,
        program=files.program(folder / file.program, options.params),
        calls=_calls(file.calls, folder, options),
        companions=tuple(files.program(folder / c, options.params) for c in file.companions),
        parameters=tuple(
            files.parameters(scope, folder / name)
            for scope, names in file.parameters.items()
            for name in ([names] if isinstance(names, str) else names)
        ),
        compile_flags=tuple(file.compile_flags),
        cpu_flags=tuple(file.cpu_flags),
        run_flags=tuple(file.run_flags),
        keep_heap=file.keep_heap,
        tolerance=file.tolerance,
        thresholds=tuple(file.thresholds),
        check_finite=file.check_finite,
        separate=file.separate,
        stop_below=file.stop_below if options.steps is None else None,
    )
    named = {folder / name for name in file.recorded}
    return replace(workload, recorded=frozenset(v for v in workload.values if v.source in named))


@dataclass(frozen=True)
class _Latest:
    """A result of the latest run of a call, which is known only once the calls are unrolled."""

    name: str
    index: int
    first: Value | None

    def resolve(self, latest: Mapping[str, int]) -> Input:
        if self.name in latest:
            return ResultOf(latest[self.name], self.index)
        if self.first is None:
            raise UsageError(
                f"result_of names {self.name!r}, and no call of that name has run by then",
                "Name an earlier call's `name` or function, or give a `first` value.",
            )
        return self.first


def _calls(tables: list[CallTable], folder: Path, options: WorkloadOptions) -> tuple[Call, ...]:
    """`--steps` is the `repeat` of the steps or, if there are none, of the whole sequence."""
    steps = options.steps
    repeats = [steps if steps is not None and t.role == "step" else t.repeat for t in tables]
    rounds = 1 if steps is None or any(table.role == "step" for table in tables) else steps
    check_call_count(sum(repeats) * rounds)
    names = {table.name or table.function for table in tables}
    parsed = [_values(table, names, folder, options) for table in tables]

    calls: list[Call] = []
    latest: dict[str, int] = {}
    as_written = True  # what is expected holds only while the calls so far are the file's own
    for _ in range(rounds):
        for table, repeat, (inputs, expected) in zip(tables, repeats, parsed, strict=True):
            for turn in range(1, repeat + 1):
                given = tuple(i.resolve(latest) if isinstance(i, _Latest) else i for i in inputs)
                labels = (*table.result_names,), (*table.expected_from,)
                call = Call(table.function, given, expected, table.role, *labels)
                latest[table.name or table.function] = len(calls)
                calls.append(call if as_written and turn == table.repeat else call.unchecked())
            as_written &= repeat == table.repeat
        as_written = False
    return tuple(calls)


def _values(
    table: CallTable, names: set[str], folder: Path, options: WorkloadOptions
) -> tuple[list[Input | _Latest], tuple[Value, ...]]:
    def read(*items: object) -> list[Value]:
        return values.parse_all([substitute(str(i), options.params) for i in items], folder)

    def refer(to: InputTable) -> SameAs | _Latest:
        if to.same_as is not None and to.result_of is None:
            return SameAs(to.same_as)
        if to.result_of is None or to.result_of not in names or to.same_as is not None:
            raise UsageError(
                "An input table needs either `same_as`, or `result_of` with a call's name",
                f"The names are {', '.join(sorted(names))}.",
            )
        return _Latest(to.result_of, to.index, read(to.first)[0] if to.first else None)

    inputs: list[Input | _Latest] = []
    try:
        for spelled, group in groupby(table.inputs, lambda item: not isinstance(item, InputTable)):
            items = list(group)
            inputs += read(*items) if spelled else [refer(cast(InputTable, i)) for i in items]
        return inputs, tuple(read(*table.expected))
    except MissingParam:
        raise
    except UsageError as error:
        cause = f"In the call of {table.name or table.function}: {error.cause}"
        raise UsageError(cause, error.next_step) from error
