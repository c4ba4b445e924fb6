"""The interface that every engine has."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from ireeharness.compiler.ir.syntax import STDIN
from ireeharness.engines.chaos.lanes import chaos_for
from ireeharness.engines.chaos.perturbation import Perturbation
from ireeharness.engines.errors import Place
from ireeharness.engines.holds import libraries
from ireeharness.engines.holds.table import Visits
from ireeharness.engines.setting import Setting
from ireeharness.engines.worker import protocol
from ireeharness.results import Checked, Finding, Span
from ireeharness.results.report import HoldSpan
from ireeharness.results.signature import merge
from ireeharness.workload import Value


@dataclass
class Trial:
    """One execution of a workload in a lane. `trials.judge` says whether its results are right."""

    perturbation: Perturbation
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
    holds: list[HoldSpan] = field(default_factory=list)
    take_timeline: Callable[[], None] = lambda: None
    """Fills those two in, which takes too long to do for every trial. Call it before the next."""
    visits: Visits = field(default_factory=Visits)
    held_seconds: float = 0.0
    own_seconds: float = 0.0
    """From start to end, but for those in which a thread was held."""
    output: str = ""
    """What the process printed, if it ended with this trial."""

    @property
    def seed(self) -> int:
        return self.perturbation.seed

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

    who = "The runtime"

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.chaos, self.chaos_notes = chaos_for(setting)
        self.for_holds = libraries.for_lane(setting.lane) if setting.lane.holds else None
        self.checked: list[Checked] = []
        self.notes: list[str] = list(setting.notes)
        """With `checked`, what the lane really saw; both are known after the first trial."""
        self.has_crashed = False

    def trial(
        self,
        perturbation: Perturbation | None = None,
        *,
        last: bool = False,
        on_call: OnCall | None = None,
    ) -> Trial:
        """With `last`, the process is shut down as part of the trial; the next gets a new one."""
        trial, began = Trial(perturbation or Perturbation()), time.monotonic()
        self._run(trial, last, on_call or (lambda _index, _trial: None))
        trial.own_seconds = time.monotonic() - began - trial.held_seconds
        if not (trial.findings or trial.skipped):
            self.setting.pace.finished(trial.own_seconds)
        return self._labelled(trial)

    def repeat(self, seeds: range, like: Trial, seconds: float) -> tuple[int, Trial | None]:
        """Runs trials for about that long, or until one has a finding or other bits than `like`.

        Returns how many came before that one, and that one. An engine that has no quicker way
        returns the first, whatever it shows.
        """
        return 0, self.trial(self.chaos.at(seeds.start))

    def close(self) -> None:  # noqa: B027 - an engine with a process for each trial holds nothing
        """Kills whatever still runs."""

    @abstractmethod
    def _run(self, trial: Trial, last: bool, on_call: OnCall) -> None: ...

    def _placed(self, finding: Finding, place: Place) -> Finding:
        """Names its step. `place` counts only if the finding has no call of its own."""
        place = place if finding.call is None else finding.call
        if isinstance(place, int):
            return finding.replace(call=place, step=finding.step or self.setting.calls[place].label)
        return finding.replace(step=finding.step or place)

    def _labelled(self, trial: Trial) -> Trial:
        program = str(self.setting.workload.program)
        found = (finding.with_source_paths(STDIN, program) for finding in merge(trial.findings))
        trial.findings = [finding.replace(seed=trial.seed) for finding in found]
        return trial
