"""Tells a hang from slow work."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ireeharness.host.child import Stop

# A child that waits for something that will come, such as a page from disk, runs again well within
# this. One that uses under a hundredth of a core for so long, and gets nowhere, never will.
IDLE_SECONDS = 4.0
_IDLE_SHARE = 0.01
# macOS scans code that is new to it, while the process that loads it sleeps. For a fresh
# installation that has been seen to take a minute.
_SCAN_SECONDS = 120.0 if sys.platform == "darwin" else 0.0

# A call that keeps finishing work may be an endless loop or just a long one. We cannot know, so
# after this many times its patience we give up without calling it a hang.
_PATIENCES_WHILE_PROGRESSING = 10

# Once a trial has finished, a hang is so many times the longest one, and at least so many seconds.
# Where progress cannot be seen, that must cover all that chaos can add to a whole trial.
_AFTER_TRIALS, _AFTER_BLIND_TRIALS = (20, 5.0), (100, 10.0)
# Once a hang has been waited out in full, the same again needs much less proof.
_AFTER_A_HANG, _IDLE_AGAIN_SECONDS = (5, 0.5), 0.2

# Samples come several times a second. After a longer gap than this the harness was itself stopped
# or starved, and cannot know whether the child slept meanwhile or shared its fate.
_LONGEST_GAP = 1.0
# A call with a timeout is given up once it has been kept from running for this long.
_STARVED_SECONDS = 600.0


@dataclass
class Pace:
    """What earlier trials of a lane have shown."""

    longest: float | None = None
    """The seconds of the longest trial that finished."""
    hangs: set[Stop] = field(default_factory=set)

    def finished(self, seconds: float) -> None:
        self.longest = max(seconds, self.longest or 0.0)


@dataclass
class Watchdog:
    """Decides, from samples of a child, when to stop it and why.

    `timeout`: one call outlasted the user's limit. `idle`: no progress, and no CPU use either.
    `stuck`: busy for `patience` seconds without progress. These three are hangs.
    `slow`: still progressing after very long. `starved`: kept from running for very long.
    `budget`: the deadline came. These three are not.

    Only the child's own time counts towards a hang: that in which it ran, or slept by choice.
    """

    patience: float
    """Counts only the time that the child ran, so a loaded machine does not make hangs."""
    timeout: float | None = None
    deadline: float | None = None
    may_idle: bool = False
    """Whether the work can go on elsewhere, as on a GPU, while the child sleeps."""
    is_asleep: Callable[[], bool] = lambda: True
    """Asked before a hang is declared: a child that is starved uses no CPU either."""
    pace: Pace = field(default_factory=Pace)
    sees_progress: bool = True
    wanted_cores: Callable[[], int] = lambda: 0
    """How many the child could use now. It is starved as far as it gets fewer."""

    def __post_init__(self) -> None:
        self._position: object = None
        self._progress: object = None
        self._sampled = (time.monotonic(), 0.0)
        self._held, self._loading = 0.0, True
        self._quiet_since = self._sampled
        self.seconds_in_call = self._starved_in_call = 0.0
        self._ran_in_call = self._ran_without_progress = 0.0
        self._spun = self._slept = 0.0  # since the last progress

    @property
    def idle_seconds(self) -> float:
        if self._loading and _SCAN_SECONDS:  # after a trial, only the kernels' own file is new
            return _SCAN_SECONDS if self.pace.longest is None else IDLE_SECONDS
        return _IDLE_AGAIN_SECONDS if "idle" in self.pace.hangs else IDLE_SECONDS

    @property
    def stuck_seconds(self) -> float:
        if self.pace.longest is None:
            return self.patience
        first = _AFTER_TRIALS if self.sees_progress else _AFTER_BLIND_TRIALS
        times, least = _AFTER_A_HANG if "stuck" in self.pace.hangs else first
        return min(self.patience, max(least, times * self.pace.longest))

    @property
    def was_progressing(self) -> bool:
        return self._ran_without_progress < self._ran_in_call / 2

    def check(
        self,
        cpu: float,
        position: object = 0,
        progress: object = 0,
        timed: bool = True,
        held: float = 0.0,
        loading: bool = True,
    ) -> Stop | None:
        """`position` changes with each call, and `progress` whenever work finishes within one.

        `timed` says whether the child is in something that the user's timeout applies to. `held`
        is all the time so far in which we held one of its threads, which never counts. `loading`
        says whether it may still be loading code.
        """
        self._loading = loading
        now, newly_held, self._held = time.monotonic(), max(0.0, held - self._held), held
        elapsed = max(0.0, now - self._sampled[0] - newly_held)
        unseen = elapsed if elapsed > _LONGEST_GAP else 0.0
        self._quiet_since = (self._quiet_since[0] + newly_held + unseen, self._quiet_since[1])
        used = max(0.0, cpu - self._sampled[1])
        spun, own = min(elapsed, used), self._own_seconds(elapsed, used)
        ran = own if self.may_idle else spun
        self._spun, self._slept = self._spun + spun, self._slept + max(0.0, ran - spun)
        self.seconds_in_call += own
        self._starved_in_call += max(0.0, elapsed - unseen - own)
        self._sampled = (now, cpu)
        self._ran_in_call += ran
        self._ran_without_progress += ran
        if position != self._position:
            self.seconds_in_call = self._starved_in_call = self._ran_in_call = 0.0
        if (position, progress) != (self._position, self._progress):
            self._position, self._progress = position, progress
            self._quiet_since, self._ran_without_progress = self._sampled, 0.0
            self._spun = self._slept = 0.0
        busy = abs(cpu - self._quiet_since[1]) > self.idle_seconds * _IDLE_SHARE
        if self.may_idle or busy:
            self._quiet_since = self._sampled
        return self._decide(now, timed)

    def _own_seconds(self, elapsed: float, used: float) -> float:
        """The child's share of the time between two samples, in which it `used` so much CPU."""
        if self.timeout is None and not self.may_idle:
            return elapsed  # nothing rests on it, and asking for the threads' states takes time
        if wanted := self.wanted_cores():
            return min(elapsed, used / wanted)
        if elapsed > _LONGEST_GAP:
            return 0.0
        # One sample of a sleeping child does not show that it slept all the while.
        return min(elapsed, self.timeout / 4) if self.timeout else elapsed

    def _decide(self, now: float, timed: bool) -> Stop | None:
        if now - self._quiet_since[0] > self.idle_seconds:
            if self.is_asleep():
                return "idle"
            self._quiet_since = self._sampled
        if timed and self.timeout is not None:
            if self.seconds_in_call > self.timeout:
                return "timeout"
            if self._starved_in_call > max(_STARVED_SECONDS, 100 * self.timeout):
                return "starved"
        elif self._is_stuck():
            return "stuck"
        elif self._ran_in_call > self.patience * _PATIENCES_WHILE_PROGRESSING:
            return "slow"
        return "budget" if self.deadline is not None and now > self.deadline else None

    def _is_stuck(self) -> bool:
        """Earlier trials say little of how long a program that may idle can rightly sleep. They
        count for that only where a hang is expected: under holds, or after another hang.
        """
        if self._ran_without_progress > self.patience or self._spun > self.stuck_seconds:
            return True
        if self._slept > self.stuck_seconds and (self._held or self.pace.hangs):
            self._slept = 0.0
            return self.is_asleep()
        return False
