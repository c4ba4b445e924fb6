"""Writes a workload down for the runner. native/runner/plan.h describes the format."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from ireeharness.engines.embedded import values
from ireeharness.workload import NULL, Input, ResultOf, SameAs, Value, dtypes
from ireeharness.workload.binding import BoundCall

VERSION = 1


def write(
    folder: Path,
    device: str,
    flags: Sequence[str],
    modules: Sequence[Path],
    calls: Sequence[BoundCall],
    stop_below: float | None = None,
) -> Path:
    """Writes the plan and the bytes of its inputs into `folder`, and returns the plan's path."""
    plan, data = folder / "workload.plan", folder / "workload.data"
    lines = [f"ireeharness-plan {VERSION}", f"device {_quote(device)}"]
    lines += [f"flag {_quote(flag)}" for flag in flags]
    lines += [f"module {_quote(module.absolute())}" for module in modules]
    lines.append(f"data {_quote(data.absolute())}")
    if stop_below is not None:
        lines.append(f"stop_below {float(stop_below)!r}")
    with data.open("wb") as file:
        store = _Data(file)
        for call in calls:
            lines.append(f"{'step' if call.role == 'step' else 'call'} {_quote(call.name)}")
            lines += [f"  {_spell(given, store)}" for given in call.inputs]
    plan.write_bytes("\n".join([*lines, "end\n"]).encode(errors="surrogateescape"))
    return plan


class _Data:
    """Writes each value once, however many steps take it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._ranges: dict[Value, str] = {}

    def range_of(self, value: Value) -> str:
        if value not in self._ranges:
            pattern = values.pattern(value)
            self._ranges[value] = f"{self._file.tell()} {pattern.size}"
            self._file.write(pattern.data)
        return self._ranges[value]


def _spell(given: Input, data: _Data) -> str:
    if isinstance(given, ResultOf):
        return f"result {given.call} {given.index}"
    if isinstance(given, SameAs):
        return f"same {given.argument}"
    if given is NULL:
        return "null"
    if given.scalar:
        number = values.number(given)
        return f"{'integer' if isinstance(number, int) else 'real'} {number!r}"
    if given.storage:
        return f"storage {given.array.nbytes} {data.range_of(given)}"
    words = (dtypes.to_hal(given.dtype), given.array.ndim, *given.array.shape, data.range_of(given))
    return f"tensor {' '.join(map(str, words))}"


def _quote(text: str | Path) -> str:
    escaped = str(text).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
