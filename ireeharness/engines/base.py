"""The interface that every engine has."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from ireeharness.compiler.invoke import STDIN
from ireeharness.engines.setting import Setting
from ireeharness.engines.worker import protocol
from ireeharness.results.finding import Finding
from ireeharness.results.report import Checked, Span
from ireeharness.results.signature import merge, signature
from ireeharness.workload.compare import Mismatch, compare
from ireeharness.workload.values import Value


@dataclass
class Trial:
    seed: int
    results: dict[int, list[Value]] = field(default_factory=dict)
    """By call, for the calls that finished."""
    seconds: dict[int, float] = field(default_factory=dict)
    resident_bytes: dict[int, int] = field(default_factory=dict)
    """After each call. This and `seconds` are empty where the engine cannot see single calls."""
    peak_memory: int = 0
    findings: list[Finding] = field(default_factory=list)
    skipped: str | None = None
    """Why it did not run to its end, if that is no fault."""
    timeline: list[Span] = field(default_factory=list)
    output: str = ""
    """What the process printed, if it ended with this trial."""

    @cached_property
    def digest(self) -> int:
        """A checksum of all the results."""
        digest = 0
        for results in self.results.values():
            digest = protocol.digest(results, digest)
        return digest


OnCall = Callable[[int, Trial], None]
"""Told the index of each call as it finishes."""


class Runner(ABC):
    """Runs trials of one workload in one lane. Raises `UsageError` and `CannotTest`."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.checked: list[Checked] = []
        self.notes: list[str] = list(setting.notes)
        """With `checked`, what the lane really saw; both are known after the first trial."""

    def trial(self, seed: int = 0, *, last: bool = False, on_call: OnCall | None = None) -> Trial:
        """With `last`, the process is shut down as part of the trial; the next gets a new one."""
        trial = Trial(seed)
        self._run(trial, last, on_call or (lambda _index, _trial: None))
        return self._judged(trial)

    def repeat(self, seeds: range, like: Trial, seconds: float) -> tuple[int, Trial | None]:
        """Runs trials for about that long, or until one has a finding or other bits than `like`.

        Returns how many came before that one, and that one.
        """
        until = time.monotonic() + seconds
        for done, seed in enumerate(seeds):
            trial = self.trial(seed)
            if trial.findings or trial.skipped or trial.digest != like.digest:
                return done, trial
            if time.monotonic() > until:
                return done + 1, None
        return len(seeds), None

    def close(self) -> None:  # noqa: B027 - an engine with a process for each trial holds nothing
        """Kills whatever still runs."""

    @abstractmethod
    def _run(self, trial: Trial, last: bool, on_call: OnCall) -> None: ...

    def _judged(self, trial: Trial) -> Trial:
        program = str(self.setting.workload.program)
        trial.findings = [
            msgspec.structs.replace(
                finding,
                seed=trial.seed,
                source=finding.source and finding.source.replace(STDIN, program),
            )
            for finding in merge([*trial.findings, *self._wrong_results(trial)])
        ]
        return trial

    def _wrong_results(self, trial: Trial) -> list[Finding]:
        workload = self.setting.workload
        found = []
        for index, results in trial.results.items():
            for number, due in enumerate(workload.calls[index].expected):
                if due and (mismatch := compare(results[number], due, False, workload.tolerance)):
                    found.append(wrong_result(self.setting, index, number, mismatch))
        return found


def wrong_result(
    setting: Setting, call: int, result: int, mismatch: Mismatch, against: str = ""
) -> Finding:
    """`against` names what the result was compared with, if not the expected output."""
    names = setting.workload.calls[call].result_names
    name = names[result] if result < len(names) else f"output {result}"
    function = setting.calls[call].function.name
    return Finding(
        kind="wrong-result",
        message=f"{f'Against {against}, ' if against else ''}{name} of {function} "
        + mismatch.description,
        signature=signature("wrong-result", function, name),
        call=call,
        step=setting.calls[call].label,
        details={
            "output": result,
            "first_index": str(list(mismatch.first)),
            "count": mismatch.count,
            "largest_error": min(mismatch.largest_error, 1e308),  # JSON has no infinity
        },
    )
