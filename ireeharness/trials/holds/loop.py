"""The trial loop of a lane with holds."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ireeharness.diagnostics.code import naming
from ireeharness.diagnostics.frames import is_noise
from ireeharness.engines.base import Runner, Trial
from ireeharness.engines.chaos.perturbation import Perturbation
from ireeharness.engines.holds.hold import Hold
from ireeharness.engines.holds.sites import Sites
from ireeharness.engines.holds.table import Seen, Visits
from ireeharness.errors import CannotTest
from ireeharness.results import Frame
from ireeharness.results.lane import EVERY_SITE
from ireeharness.toolchain import detect
from ireeharness.trials.holds import groups, styles
from ireeharness.trials.holds.styles import FOR_A_GROUP, STYLES, Preference, Style
from ireeharness.trials.holds.survey import Survey
from ireeharness.trials.loop import TrialLoop
from ireeharness.trials.tally import Tally

# Held trials may be wrong more often than right, so trials without holds settle the right result.
_MOST_CALM_TRIALS = 5
# Each has another number of workers, and so may take other paths.
_SURVEYS_OF_FUNCTIONS, _SURVEYS_OF_SITES = 2, 3


class HeldLoop(TrialLoop):
    """Holds the lane's sites in every trial. For `all`, it surveys the scheduler and sweeps it."""

    def __init__(self, runner: Runner, *, deep: bool = False, **how: Any) -> None:
        """`deep` is as for `groups.sweeps`."""
        super().__init__(runner, **how)
        self._deep = deep
        self.sites: Sites | None = None
        """Of the file that holds the scheduler, once a trial has shown which that is."""
        self.survey: Survey | None = None
        self.laps = 0
        """How many sweeps are finished."""
        self.style = STYLES[0]
        """Of the latest trial."""
        self.is_surveyed = False
        self._seconds, self._closing = 0.0, False
        self._among: Sequence[Style] = STYLES
        self._visits = Visits()
        self._sweep: Iterator[tuple[Style, Hold]] | None = None
        self._preference = Preference(len(runner.setting.lane.holds))

    def run(
        self, seeds: range, until: float, closing: bool = False, seed: int | None = None
    ) -> Iterator[Tally]:
        names = self.runner.setting.lane.holds
        for number in seeds:
            self._closing = closing and number == seeds[-1]
            if names == EVERY_SITE:
                tally = self.sweep(number)
            else:
                tally = self.attempt(names, number, self._preference.choose(), seed=seed)
                self._preference.note(self.style, bool(tally.failures))
                tally = tally.replace(sites=(len(self._visits.held), 0))
            yield tally
            if tally.skipped or time.monotonic() > until:
                return

    def sweep(self, number: int, among: Sequence[Style] = STYLES) -> Tally:
        """The next trial of the survey, or of the sweeps that follow it, in one of those styles."""
        self._among = among
        if failed := self._settle(number):
            return self._count(failed, number)
        self._sweep = self._sweep or self._sweeps(number)
        tally = self._run(*next(self._sweep), number, number)
        survey = self.survey
        assert survey is not None
        return tally.replace(sites=(len(survey.held), len(survey.executed)))

    def attempt(
        self,
        names: Sequence[str],
        number: int,
        style: Style,
        share: styles.Share = styles.FOR_CHOSEN_SITES,
        seed: int | None = None,
    ) -> Tally:
        """One trial. Without `names` it differs from a held one only in having no holds."""
        seed = number if seed is None else seed
        if failed := self._settle(seed):
            return self._count(failed, number)
        assert self.sites is not None
        sites = tuple(map(self.sites.find, names))
        hold = styles.hold(self._image, sites, style, share, self._seconds) if sites else None
        return self._run(style, hold, number, seed)

    def _run(self, style: Style, hold: Hold | None, number: int, seed: int) -> Tally:
        self.style = style
        trial = self._perturbed(self._perturbation(seed, hold), self._fresh or self._closing)
        self._visits = trial.visits
        if hold:
            self._require_soundness(trial)
        if self.survey and self.survey.candidates.keys() >= trial.visits.executed.keys():
            self.survey.learn(trial.visits)
        tally = self._count(trial, number)
        lead = trial.visits.suspects if hold and hold.longest and tally.failures else ()
        return tally.replace(leads=(lead,) if lead else ())

    def _perturbation(self, seed: int, hold: Hold | None = None) -> Perturbation:
        workers = self.style.workers if self.runner.chaos.varies_workers else None
        return Perturbation(seed, workers, hold=hold)

    @property
    def _image(self) -> str:
        assert self.sites is not None
        return str(self.sites.binary.path)

    def _settle(self, seed: int) -> Trial | None:
        """Learns the right result, the time of a trial and the scheduler's file from trials
        without holds. Returns one of those if it did not pass, or was outvoted.
        """
        if self.sites:
            return None
        calm: list[Trial] = []
        votes = Counter([self.usual.digest] if self.usual else [])
        agreeing = 1 if self.runner.setting.workload.is_executable else 2  # it gives no results
        while not calm or (max(votes.values()) < agreeing and len(calm) < _MOST_CALM_TRIALS):
            calm.append(self.runner.trial(self._perturbation(seed), last=self._fresh))
            votes[calm[-1].digest] += 1
            if calm[-1].findings or calm[-1].skipped:
                return calm[-1]
        self.usual = self.usual or max(calm, key=lambda trial: votes[trial.digest])
        self._voting = False
        self._seconds = min(sum(t.seconds.values()) or t.own_seconds for t in calm)
        self.sites = Sites(naming.read(_scheduler_file(calm[0].visits)))
        return next((trial for trial in calm if trial.digest != self.usual.digest), None)

    def _sweeps(self, seed: int) -> Iterator[tuple[Style, Hold]]:
        """Each trial's visits are in `_visits` by the time that the next is asked for."""
        sites = self.sites
        assert sites is not None
        # A sanitizer runs some of its own code with every signal blocked, where a trap would kill.
        is_plain = detect.flavour_of(sites.binary.path) == "plain"
        if sites.binary.is_stripped and not is_plain:
            raise CannotTest(f"Holds need the symbols of {sites.binary.path}, as it is sanitized")
        survey = self.survey = Survey(sites)
        entries = survey.entries(nameless_too=is_plain)
        for style in STYLES[:_SURVEYS_OF_FUNCTIONS]:
            yield style, Hold(self._image, tuple(entries))
            survey.choose_functions(entries, self._visits)
        for style in STYLES[:_SURVEYS_OF_SITES]:
            yield style, Hold(self._image, tuple(survey.candidates))
        if not survey.executed:
            raise CannotTest(f"Holds found no code of the scheduler's in {sites.binary.path}")
        self.is_surveyed = True
        for group in groups.sweeps(survey, seed, self._deep):
            self.laps, style = group.lap, styles.nearest(group.style, self._among)
            hold = styles.hold(self._image, group.sites, style, FOR_A_GROUP, self._seconds)
            yield style, hold._replace(sites=group.sites + group.unseen)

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
