"""Shares the time between unaided trials, chaos and holds, by what each finds."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ireeharness.engines.select import start
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.results import Finding, Lane
from ireeharness.results.lane import EVERY_SITE
from ireeharness.results.report import Count, Mode
from ireeharness.trials.holds.loop import HeldLoop
from ireeharness.trials.loop import TrialLoop
from ireeharness.trials.tally import Tally

# Until one of them finds something. Unaided trials are the quickest, and find the least. Whoever
# asks for a number of trials expects them to be quick, and held ones are not.
_WEIGHTS: dict[Mode, float] = {"chaos": 2, "unaided": 1, "holds": 6}
_WEIGHTS_BY_COUNT: dict[Mode, float] = _WEIGHTS | {"holds": 2}
# For the mode with the most failures in a second.
_REWARD = 16

_TURN_SECONDS, _SHORTEST_TURN = 1.0, 32
# Each mode has a worker of its own. Larger ones than this do not wait for their turn in memory.
_LARGE_WORKER = 512 << 20


def modes_for(lane: Lane) -> list[Mode]:
    if lane.holds or not lane.chaos:
        return ["holds" if lane.holds else "unaided"]
    if not lane.on_cpu:
        return ["chaos"]  # which only says that it cannot reach the lane
    return [mode for mode in _WEIGHTS if mode != "holds" or lane.hal_driver == "local-task"]


def lane_for(mode: Mode, lane: Lane) -> Lane:
    holds = (lane.holds or EVERY_SITE) if mode == "holds" else ()
    return lane.replace(chaos=mode == "chaos", holds=holds, contract=True)


def lane_that_showed(finding: Finding, lane: Lane) -> Lane:
    """Of a mix on `lane`, the one in which the finding is likeliest to come again."""
    if lane.holds not in ((), EVERY_SITE):
        return lane_for("holds", lane)
    if held := finding.details.get("holds") or ",".join(lane.holds):
        return lane_for("holds", lane.replace(holds=tuple(held.split(","))))
    return lane_for("chaos" if "chaos" in finding.details else "unaided", lane)


@dataclass
class Share:
    """What one mode has had, and found."""

    loop: TrialLoop | None = None
    tally: Tally = field(default_factory=Tally)
    seconds: float = 0.0
    refusal: CannotTest | None = None


class Mix:
    """Belongs to one thread at a time."""

    def __init__(self, setting: Setting, *, fresh: bool = False, module: str = "") -> None:
        """Whatever the engine must build is built here. The rest is as for `TrialLoop`."""
        self.setting, self._fresh, self._module = setting, fresh, module
        self.shares = {mode: Share() for mode in modes_for(setting.lane)}
        self._first = next(iter(self.shares))
        self.loop(self._first)

    def loop(self, mode: Mode) -> TrialLoop:
        share = self.shares[mode]
        if share.loop is None:
            runner = start(replace(self.setting, lane=lane_for(mode, self.setting.lane)))
            deep = self.setting.lane.holds == EVERY_SITE  # as sweeps are all that was asked for
            kind = partial(HeldLoop, deep=deep) if mode == "holds" else TrialLoop
            share.loop = kind(runner, fresh=self._fresh, module=self._module)
        return share.loop

    def run(
        self,
        seeds: range,
        until: float,
        closing: bool = False,
        *,
        by_count: bool = False,
        among: Sequence[Mode] = (),
    ) -> Iterator[Tally]:
        """As `TrialLoop.run`. With `by_count` the trials are scarce too, and are shared as well.

        A mode that cannot work in this lane drops out, unless it is the first.
        """
        while seeds:
            mode = self._choose(by_count, among)
            share, began = self.shares[mode], time.monotonic()
            turn = seeds[: max(_SHORTEST_TURN, self._trials // 4)] if by_count else seeds
            last = closing and len(turn) == len(seeds)
            try:
                for part in self.loop(mode).run(turn, min(until, began + _TURN_SECONDS), last):
                    before, share.tally = share.tally, share.tally + part
                    count = Count(part.trials, share.tally.failures - before.failures)
                    seeds = seeds[part.trials :]
                    yield part.replace(modes={mode: count})
                    if part.skipped:
                        return
            except CannotTest as error:
                if mode == self._first or isinstance(error, MachineTrouble):
                    raise
                share.refusal = error
                yield Tally(notes=(f"No trial had {mode}. {error}",))
            finally:
                share.seconds += time.monotonic() - began
            self._make_room(share)
            if time.monotonic() > until and not share.refusal:
                return

    def close(self) -> None:
        """The next trial starts its process again."""
        for share in self.shares.values():
            if share.loop:
                share.loop.runner.close()

    @property
    def _trials(self) -> int:
        return sum(share.tally.trials for share in self.shares.values())

    def _choose(self, by_count: bool, among: Sequence[Mode]) -> Mode:
        """The one that has had least of whatever is scarce, for its weight."""
        shares = {m: s for m, s in self.shares.items() if not s.refusal and m in (among or [m])}
        seconds = sum(share.seconds for share in shares.values())
        finding = {m: s.tally.failures / s.seconds for m, s in shares.items() if s.tally.failures}
        best = max(finding, key=finding.__getitem__, default=None)

        def used(mode: Mode) -> float:
            share = shares[mode]
            of_trials = share.tally.trials / self._trials if by_count and self._trials else 0.0
            weight = (_WEIGHTS_BY_COUNT if by_count else _WEIGHTS)[mode]
            weight *= _REWARD if mode == best else 1
            return max(share.seconds / seconds if seconds else 0.0, of_trials) / weight

        return min(shares, key=used)

    def _make_room(self, share: Share) -> None:
        trial = share.loop.typical if share.loop and len(self.shares) > 1 else None
        if trial and trial.peak_memory > _LARGE_WORKER:
            self.close()
