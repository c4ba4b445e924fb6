"""Runs seeds on one runner, and turns its trials into tallies."""

import dataclasses
import time
from collections.abc import Iterator

from msgspec.structs import replace

from ireeharness.engines.base import Runner, Trial, wrong_result
from ireeharness.engines.chaos.lanes import LaneChaos
from ireeharness.host import cache
from ireeharness.results.finding import Finding
from ireeharness.trials.judge import differences
from ireeharness.trials.lane import summarize
from ireeharness.trials.tally import Tally, Variant
from ireeharness.workload.compare import Mismatch

# The longest that a worker runs on without telling us, and so the most that Ctrl-C loses.
_STRETCH_SECONDS = 0.25

# A process is shut down once it has lived this many times as long as its first trial took. Faults
# of start-up and teardown then get a twentieth of the time, however long a start takes here.
_LIFETIME_IN_STARTS = 20


class Sampler:
    """Belongs to one thread at a time. The runner is the caller's to close."""

    def __init__(self, runner: Runner, *, fresh: bool = False, right: Trial | None = None) -> None:
        """`fresh`: a process for each trial. `right`: the known result, in place of a vote."""
        self.runner = runner
        self.usual = right
        """A trial with the most common result so far."""
        self._first: Trial | None = None
        self._fresh, self._voting = fresh, right is None
        self._module = cache.key(runner.setting.modules)
        self._chaos = LaneChaos(runner.setting)
        self._votes = Tally()
        self._shown: set[bool] = set()
        self._renew_at: float | None = None

    @property
    def typical(self) -> Trial | None:
        """The first trial that ran to its end, unless it was outvoted; or else the very first."""
        first = self._first
        if first and first.findings and _whole(first, self.runner):
            return first
        return self.usual or first

    def run(self, seeds: range, until: float, closing: bool = False) -> Iterator[Tally]:
        """Runs at least one of the seeds, and goes on in order up to that `time.monotonic()`.

        With `closing`, the last of them is run as the process's last trial.
        """
        while seeds:
            now = time.monotonic()
            renew = self._fresh or (self._renew_at is not None and now > self._renew_at)
            routine = seeds[:-1] if closing else seeds
            if self.usual and routine and self._renew_at is not None and not renew:
                seconds = min(until - now, _STRETCH_SECONDS)
                done, trial = self.runner.repeat(routine, self.usual, seconds)
                if done:
                    yield self._passed(self.usual, seeds[:done])
                    seeds = seeds[done:]
            else:
                trial = self.one(seeds[0], last=renew or not routine)
            if trial:
                yield self.count(trial)
                seeds = seeds[1:]
            if (trial and trial.skipped) or time.monotonic() > until:
                return

    def one(self, seed: int, last: bool = False) -> Trial:
        began = time.monotonic()
        trial = self.runner.trial(seed, last=last or self._fresh)
        if last:
            self._renew_at = None
        elif self._renew_at is None:
            self._renew_at = began + (time.monotonic() - began) * _LIFETIME_IN_STARTS
        return trial

    def count(self, trial: Trial, number: int | None = None) -> Tally:
        """`number` stands for the seed in the tally, where one seed is run many times."""
        if trial.skipped and not trial.findings:
            return Tally(skipped=trial.skipped)
        number = trial.seed if number is None else number
        if not self._first or (_whole(trial, self.runner) and not _whole(self._first, self.runner)):
            self._first = trial
        odd = self._difference(trial, self.usual) if self.usual else None
        faults = list(trial.findings)
        if odd and (faults or not self._voting) and all(f.kind != odd.kind for f in faults):
            faults.append(odd)
        if faults:
            tally = Tally(
                seeds=((number, number + 1),),
                faulty=1,
                faults=tuple(self._labelled(finding, trial.seed) for finding in faults),
                faulty_steps=self._steps(trial, faults[0].call),
            )
        else:
            tally = self._vote(trial, odd, number)
        if bool(faults) not in self._shown and (faults or trial is self.usual or not self._voting):
            self._shown.add(bool(faults))
            example = summarize(self.runner, dataclasses.replace(trial, findings=faults))
            example.notes += self._chaos.notes
            tally = replace(tally, example=example)
        return tally

    def _vote(self, trial: Trial, odd: Finding | None, number: int) -> Tally:
        usual = self.usual = self.usual or trial
        if odd is None:
            return self._passed(usual, range(number, number + 1))
        tally = Tally(seeds=((number, number + 1),), variants=(self._odd(trial, odd, usual, 1),))
        self._votes += Tally(variants=tally.variants)
        if self._votes.usual[0].digest == trial.digest and (back := self._difference(usual, trial)):
            self.usual = trial
            self._shown.discard(False)
            tally += Tally(variants=(self._odd(usual, back, trial, 0),))
        return tally

    def _passed(self, like: Trial, seeds: range) -> Tally:
        variants = (self._variant(like, len(seeds), seeds.start),)
        self._votes += Tally(variants=variants)
        return Tally(seeds=((seeds.start, seeds.stop),), variants=variants)

    def _odd(self, trial: Trial, finding: Finding, usual: Trial, count: int) -> Variant:
        variant = self._variant(trial, count, trial.seed)
        return replace(variant, finding=self._labelled(finding, trial.seed), against=usual.digest)

    def _variant(self, trial: Trial, count: int, seed: int) -> Variant:
        digest = trial.digest if self._is_exact else 0
        steps = self._steps(trial)
        return Variant(module=self._module, digest=digest, count=count, seed=seed, steps=steps)

    @property
    def _is_exact(self) -> bool:
        """A GPU's atomics may add in any order, so there only the expected outputs judge."""
        return self.runner.setting.lane.hal_driver.startswith("local-")

    def _difference(self, trial: Trial, usual: Trial) -> Finding | None:
        if trial.digest == usual.digest or not self._is_exact:
            return None
        setting, against = self.runner.setting, "the other trials"
        for found in differences(setting.workload, trial.results, usual.results, exact=True):
            return wrong_result(setting, found.call, found.result, found.mismatch, against)
        if trial.findings:  # it was cut short
            return None
        return wrong_result(setting, max(trial.results), 0, Mismatch("differs"), against)

    def _labelled(self, finding: Finding, seed: int) -> Finding:
        recipe = self._chaos.describe(seed)
        details = {**finding.details, "chaos": recipe} if recipe else finding.details
        return replace(finding, seed=seed, count=1, details=details)

    def _steps(self, trial: Trial, up_to: int | None = None) -> int:
        """Training steps, or calls where the workload has none."""
        calls = self.runner.setting.calls
        made = trial.results if up_to is None else range(up_to + 1)
        trains = any(call.role == "step" for call in calls)
        return sum(calls[index].role == "step" for index in made) if trains else len(made)


def _whole(trial: Trial, runner: Runner) -> bool:
    """Whether it made its last call."""
    setting = runner.setting
    stops_early = setting.workload.stop_below is not None and not trial.findings
    return stops_early or len(setting.calls) - 1 in trial.results
