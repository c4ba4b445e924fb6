"""Pins a fault to its window: sweeps, narrows a failing group down, and confirms the site."""

import itertools
import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ireeharness.progress import activity
from ireeharness.results import Kind
from ireeharness.results.report import Count, Window
from ireeharness.trials.holds.groups import GROUP
from ireeharness.trials.holds.loop import HeldLoop
from ireeharness.trials.holds.styles import FOR_A_GROUP, STYLES, Preference, Style
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.pinning import window as windows
from ireeharness.trials.pinning.narrowing import Choice, Narrowing
from ireeharness.trials.pinning.steering import Steering
from ireeharness.trials.statistics import chance_of_so_many
from ireeharness.trials.tally import Tally

# Fresh trials, which find their style anew. Many sites are tried, so luck is given little room.
_CONFIRMING_TRIALS, _RISK = 20, 0.001
# A site that only looks likely gets more rounds of those, which share the risk.
_ROUNDS, _LIKELY = 3, 0.05
# Without holds: to choose among sites, and to confirm one. Slow trials are fewer.
_FIRST_UNAIDED_TRIALS, _UNAIDED_TRIALS, _UNAIDED_SECONDS = 30, 100, 4.0
# A site that fails less often than this may be only the edge of the window, or an innocent one.
# The sweep then goes on, for this share of the time that is left.
_GOOD_RATE, _SHARE_FOR_BETTER = 0.75, 0.4
# Sweeps keep to the quiet styles for this share of their time, but not in their last lap.
_QUIET_SHARE = 0.7
# The executed sites on either side that are tried in a site's place.
_NEIGHBOURS = 4
# Random groups of atomic operations in other functions, and how many must fail for "many sites".
_OTHER_GROUPS, _MANY = 16, 4


@dataclass(frozen=True)
class Pinned:
    window: Window
    run: LaneRun
    """The trials that confirmed it, in a lane that holds its site."""
    style: Style
    """The one that suits it best."""

    @property
    def rate(self) -> float:
        return self.window.failures / self.window.trials


class _Over(Exception):
    """The time is up, or no more trials can help."""


class Hunt:
    def __init__(self, loop: HeldLoop, seed: int, kinds: Collection[Kind] | None = None) -> None:
        """Trials are numbered from `seed`. With `kinds`, no other fault is followed."""
        self._loop, self._kinds, self._numbers = loop, kinds, itertools.count(seed)
        measure = partial(self._without_holds, trials=_FIRST_UNAIDED_TRIALS)
        self._steering = Steering(self._fails, measure)
        self._narrowing = Narrowing(self._steering.fails, self._steering.unaided)
        self._until = 0.0
        self.tally = Tally()
        """Of all its trials."""

    def run(self, leads: Iterable[Choice], until: float, laps: int) -> Pinned | None:
        """Follows the `leads`, and then those of up to `laps` sweeps.

        The search ends at that `time.monotonic()`. A site that is in hand is still confirmed.
        """
        best, self._until = None, until
        with suppress(_Over), activity("Holding threads in the scheduler") as update:
            for lead in itertools.chain(self._sweep(0), leads, self._sweep(laps)):
                if self._fails_anyway():
                    break
                self._steering.take_up_lead()
                if not (choice := self._narrowing.follow(lead)):
                    continue
                update(f"Holding threads around {choice[0]}")
                with suppress(_Over):
                    choice = self._narrowing.best_of(self._around(choice))
                if not (pinned := self._confirm(choice)):
                    continue
                if best is None:
                    self._until -= max(0.0, until - time.monotonic()) * (1 - _SHARE_FOR_BETTER)
                best = pinned if best is None or pinned.rate > best.rate else best
                if best.rate >= _GOOD_RATE:
                    break
        self._until = until
        with suppress(_Over):
            if best and self._others_fail(best.window, best.style):
                best = replace(best, window=best.window.replace(many_sites=True))
        return best

    def _sweep(self, laps: int) -> Iterator[Choice]:
        """With no laps, it only finishes the survey."""
        last, began = self._loop.laps + laps, time.monotonic()
        while self._loop.laps < last or not self._loop.is_surveyed:
            is_early = time.monotonic() < began + (self._until - began) * _QUIET_SHARE
            among = self._steering.quiet if is_early and self._loop.laps < last - 1 else STYLES
            tally = self._trial(partial(self._loop.sweep, among=among))
            if self._loop.sites is None and self.tally.trials >= _CONFIRMING_TRIALS:
                raise _Over  # no trial has passed, so there is nothing for a hold to change
            if self._shows_the_fault(tally):
                self._steering.promising = self._loop.style
                yield from tally.leads

    def _around(self, choice: Choice) -> list[Choice]:
        """The choice and its neighbours. Of several in one window, the atomic operation that ends
        it tells a reader most, so those come first.
        """
        survey, sites = self._loop.survey, self._loop.sites
        if len(choice) > 1 or survey is None or sites is None:
            return [choice]
        own = sites.find(choice[0])
        function = sites.binary.function_at(own.address)
        near = [
            s for s in {*survey.executed, own} if sites.binary.function_at(s.address) == function
        ]
        near.sort(key=lambda site: site.address)
        at = near.index(own)
        order = [at, *range(at + 1, at + _NEIGHBOURS + 1), *range(at - 1, at - _NEIGHBOURS - 1, -1)]
        near = [near[index] for index in order if 0 <= index < len(near)]
        near.sort(key=lambda site: not (site in survey.candidates and survey.is_atomic(site)))
        return [(site.name,) for site in near]

    def _confirm(self, choice: Choice) -> Pinned | None:
        self._loop.show_again()
        began = time.monotonic()
        tally, count, unaided, preference = Tally(), Count(), Count(), Preference(len(choice))
        for _ in range(_ROUNDS):
            used = list[Style]()
            with suppress(_Over), activity(f"Confirming {choice[0]}"):
                for _ in range(_CONFIRMING_TRIALS):
                    used.append(style := preference.choose(self._steering.styles))
                    part = self._trial(partial(self._loop.attempt, choice, style=style), False)
                    preference.note(style, failed := self._shows_the_fault(part))
                    tally, count = tally + part, count + Count(1, failed)
            unaided += self._without_holds(used) if count.failures else Count()
            chance = chance_of_so_many(count, unaided)
            if not _RISK / _ROUNDS < chance < _LIKELY or time.monotonic() > self._until:
                break
        if chance > _RISK / _ROUNDS:
            return None
        loop = self._loop
        run = LaneRun.of(loop, tally, loop.runner.setting.lane.replace(holds=choice))
        run.result.seconds = time.monotonic() - began
        assert loop.sites is not None
        window = windows.describe(loop.sites, choice, count, unaided, run.result.findings)
        return Pinned(window, run, preference.choose(self._steering.styles))

    def _others_fail(self, window: Window, style: Style) -> bool:
        survey, dice = self._loop.survey, random.Random(window.site)
        functions = tuple(f"{site.rpartition('+')[0]}+" for site in window.site.split(","))
        sites = sorted(s.name for s in survey.executed if survey.is_atomic(s)) if survey else []
        others = [site for site in sites if not (window.function and site.startswith(functions))]
        seen = Count()
        for _ in range(_OTHER_GROUPS if others else 0):
            group = dice.sample(others, min(GROUP, len(others)))
            attempt = partial(self._loop.attempt, group, style=style, share=FOR_A_GROUP)
            seen += Count(1, self._shows_the_fault(self._trial(attempt)))
        unaided = self._steering.unaided(style)
        return seen.failures >= _MANY and chance_of_so_many(seen, unaided) < _LIKELY

    def _fails_anyway(self) -> bool:
        counts = map(self._steering.unaided, STYLES)
        return all(count.failures > count.trials * _GOOD_RATE for count in counts)

    def _without_holds(self, styles: Sequence[Style], trials: int = _UNAIDED_TRIALS) -> Count:
        """With the workers of those styles, whose number may be enough to show the fault."""
        count, until = Count(), time.monotonic() + _UNAIDED_SECONDS
        with suppress(_Over):
            while not count.trials or (count.trials < trials and time.monotonic() < until):
                for style in sorted(styles):
                    tally = self._trial(partial(self._loop.attempt, (), style=style), timed=False)
                    count += Count(1, self._shows_the_fault(tally))
        return count

    def _fails(self, choice: Choice, style: Style) -> bool:
        return self._shows_the_fault(self._trial(partial(self._loop.attempt, choice, style=style)))

    def _shows_the_fault(self, tally: Tally) -> bool:
        return any(self._kinds is None or finding.kind in self._kinds for finding in tally.faults)

    def _trial(self, run: Callable[[int], Tally], timed: bool = True) -> Tally:
        if self.tally.skipped or (timed and time.monotonic() > self._until):
            raise _Over
        tally = run(next(self._numbers))
        self.tally += tally
        if tally.skipped:
            raise _Over
        return tally
