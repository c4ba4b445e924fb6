"""The user's choices for loading a workload."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.workload.spec import BuiltinOptions
from ireeharness.workload.values import Value, parse_all

MAX_CALLS = 100_000
"""Every call's results are kept. `stress` is the way to make more."""

PLACEHOLDER = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True, kw_only=True)
class WorkloadOptions(BuiltinOptions):
    """Values are spelled as for iree-run-module, and may hold `${name}` for one of `params`."""

    function: str | None = None
    inputs: Sequence[str] = ()
    expected: Sequence[str] = ()
    dims: Mapping[str, int] = field(default_factory=dict)
    """The sizes of dynamic dimensions by name, for inputs that are made from the signature."""
    parameters: Sequence[str] = ()
    """Each `FILE` or `SCOPE=FILE`."""
    companions: Sequence[str | Path] = ()
    tolerance: float | None = None
    thresholds: Sequence[str] = ()
    """iree-run-module's `--expected_*_threshold`, `--expected_rtol` and `--equality_mode` flags."""
    check_finite: bool = False
    """Whether a NaN or an infinity in a result is a finding."""
    arguments: Sequence[str] | None = None
    """If not `None`, the source is an executable to run with these."""

    def call_values(self) -> tuple[tuple[Value, ...], tuple[Value, ...]]:
        """The inputs and the expected outputs."""
        inputs, expected = (
            tuple(parse_all(substitute(text, self.params) for text in texts))
            for texts in (self.inputs, self.expected)
        )
        return inputs, expected


class MissingParam(UsageError):
    def __init__(self, name: str) -> None:
        super().__init__(f"${{{name}}} has no value", f"Give one with --param {name}=VALUE.")
        self.name = name


def substitute(text: str, params: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in params:
            raise MissingParam(match[1])
        return params[match[1]]

    return PLACEHOLDER.sub(value, text)


def check_call_count(number: int) -> None:
    if not 1 <= number <= MAX_CALLS:
        raise UsageError(
            f"The workload would make {number:,} calls, and the limits are 1 and {MAX_CALLS:,}",
            "Change --steps or `repeat`; `ireeharness stress` runs a workload many times.",
        )
