"""The trial loop of a lane with holds."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ireeharness.diagnostics.code import naming
from ireeharness.diagnostics.frames import is_noise
from ireeharness.engines.base import Runner, Trial
from ireeharness.engines.holds.hold import Hold
from ireeharness.engines.holds.sites import Sites
from ireeharness.engines.holds.table import Seen, Visits
from ireeharness.errors import CannotTest
from ireeharness.results import Frame
from ireeharness.results.lane import EVERY_SITE
from ireeharness.toolchain import detect
from ireeharness.trials.holds import groups
from ireeharness.trials.holds.groups import Group
from ireeharness.trials.holds.survey import Survey
from ireeharness.trials.loop import TrialLoop
from ireeharness.trials.tally import Tally

# Held trials may be wrong more often than right, so trials without holds settle the right result.
_MOST_CALM_TRIALS = 5
# Each has another number of workers, and so may take other paths.
_SURVEYS_OF_FUNCTIONS, _SURVEYS_OF_SITES = 2, 3


class HeldLoop(TrialLoop):
    """Holds the lane's sites in every trial. For `all`, it surveys the scheduler and sweeps it."""

    def __init__(self, runner: Runner, **how: Any) -> None:
        super().__init__(runner, **how)
        self.sites: Sites | None = None
        """Of the file that holds the scheduler, once a trial has shown which that is."""
        self.survey: Survey | None = None
        self.laps = 0
        """How many sweeps are finished."""
        self._seconds = 0.0
        self._visits = Visits()
        self._sweep: Iterator[Hold] | None = None

    def run(
        self, seeds: range, until: float, closing: bool = False, seed: int | None = None
    ) -> Iterator[Tally]:
        for number in seeds:
            tally = self.attempt(self.runner.setting.lane.holds, number, seed)
            yield tally
            if tally.skipped or time.monotonic() > until:
                return

    def attempt(
        self, names: Sequence[str], number: int, seed: int | None = None, as_group: bool = False
    ) -> Tally:
        """One trial. Without `names` it differs from a held one only in having no holds."""
        seed = number if seed is None else seed
        if self.sites is None and (failed := self._settle(seed)):
            return self._count(failed, number)
        assert self.sites is not None
        sweeping, hold = tuple(names) == EVERY_SITE, None
        if sweeping:
            self._sweep = self._sweep or self._sweeps(self.sites, seed)
            hold = next(self._sweep)
        elif sites := tuple(map(self.sites.find, names)):
            hold = groups.for_chosen(self._image, sites, seed, self._seconds)
            if as_group:
                hold = groups.for_group(self._image, Group(sites), self._seconds)
        trial = self._perturbed(self.runner.chaos.at(seed)._replace(hold=hold), self._fresh)
        if hold:
            self._require_soundness(trial)
        self._visits = trial.visits
        if (
            sweeping
            and self.survey
            and self.survey.candidates.keys() >= trial.visits.executed.keys()
        ):
            self.survey.learn(trial.visits)
        tally = self._count(trial, number)
        lead = trial.visits.suspects if hold and hold.longest else ()
        return tally.replace(
            leads=(lead,) if tally.failures and lead else (),
            sites=(len(self.survey.held), len(self.survey.executed)) if self.survey else (0, 0),
        )

    @property
    def _image(self) -> str:
        assert self.sites is not None
        return str(self.sites.binary.path)

    def _settle(self, seed: int) -> Trial | None:
        """Learns the right result, the time of a trial and the scheduler's file from trials
        without holds. Returns one of those if it did not pass.
        """
        calm: list[Trial] = []
        votes = Counter([self.usual.digest] if self.usual else [])
        while max(votes.values(), default=0) < 2 and len(calm) < _MOST_CALM_TRIALS:
            calm.append(self.runner.trial(self.runner.chaos.at(seed), last=self._fresh))
            votes[calm[-1].digest] += 1
            if calm[-1].findings or calm[-1].skipped:
                return calm[-1]
        self.usual = self.usual or max(calm, key=lambda trial: votes[trial.digest])
        self._voting = False
        self._seconds = min(sum(t.seconds.values()) or t.own_seconds for t in calm)
        self.sites = Sites(naming.read(_scheduler_file(calm[0].visits)))
        return None

    def _sweeps(self, sites: Sites, seed: int) -> Iterator[Hold]:
        """Each trial's visits are in `_visits` by the time that the next is asked for."""
        if sites.binary.is_stripped and detect.flavour_of(sites.binary.path) != "plain":
            raise CannotTest(f"Holds need the symbols of {sites.binary.path}, as it is sanitized")
        survey = self.survey = Survey(sites)
        entries = survey.entries()
        for _ in range(_SURVEYS_OF_FUNCTIONS):
            yield Hold(self._image, tuple(entries))
            survey.choose_functions(entries, self._visits)
        for _ in range(_SURVEYS_OF_SITES):
            yield Hold(self._image, tuple(survey.candidates))
        if not survey.executed:
            raise CannotTest(f"Holds found no code of the scheduler's in {sites.binary.path}")
        for group in groups.sweeps(survey, seed):
            self.laps = group.lap
            yield groups.for_group(self._image, group, self._seconds)

    def _require_soundness(self, trial: Trial) -> None:
        seen = trial.visits.seen
        if Seen.UNWRITABLE in seen:
            raise CannotTest("Holds must write to the runtime's code, which this system forbids")
        if Seen.FOREIGN_TRAP not in seen and any(f.signal == "SIGTRAP" for f in trial.findings):
            raise CannotTest("Holds need SIGTRAP, which the program blocks or takes for itself")
        if Seen.PLANTED not in seen and not (trial.findings or trial.skipped):
            raise CannotTest(f"Holds were not planted, as {self._image} was not loaded")


def _scheduler_file(visits: Visits) -> Path:
    if Seen.LOADED not in visits.seen:
        raise CannotTest(
            "Holds need a preloaded library, which the program did not load",
            "It must be linked dynamically, and its launcher must pass the environment on.",
        )
    for image in visits.images:
        if not is_noise(Frame(module=image)):
            return Path(image)
    raise CannotTest("There is nothing to hold, as no worker of IREE's was started")
