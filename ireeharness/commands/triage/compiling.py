"""What differs for the experiments on a fault of iree-compile itself.

A hang is not waited out again, and a pass cannot be repeated, as its module is cached.
"""

from functools import cached_property

from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.trials.lane import LaneRun

# A variation hangs too if it takes this many times as long as one that was seen to end. Until one
# has, it gets this share of the time that the symptom had.
_HANG_TIMES, _HANG_SHARE = 10, 1 / 3
# A flag that is only a guess gets less. If that does not do, it shows nothing.
_GUESS_TIMES = 2
# How often a crash must come again before one pass counts against it.
_CRASHES_AGAIN = 3


class Compilations:
    def __init__(self, study: Investigation, symptom: Symptom) -> None:
        self._study, self._symptom = study, symptom
        self._quickest: float | None = None

    def patience(self, is_guess: bool) -> float | None:
        """For `Limits.compile_patience`."""
        if (least := self._study.limits.compile_patience) is None:
            return None
        if is_guess:
            return max(least, _GUESS_TIMES * (self._quickest or 0))
        waited = self._symptom.run.result.seconds
        if self._quickest is None:
            return max(least, waited * _HANG_SHARE)
        return max(least, min(waited, _HANG_TIMES * self._quickest))

    def review(self, run: LaneRun, is_guess: bool) -> None:
        """Makes a skip of a variation's outcome where it proves nothing."""
        result, patience = run.result, self.patience(is_guess)
        hangs = any(f.in_compiler and f.kind == "hang" for f in result.findings)
        if hangs and is_guess and patience:
            run.discount(f"It had not compiled after {patience:.0f} s, and was given no more.")
        elif result.status == "pass" and not self._comes_every_time:
            run.discount("It compiles, but so does the failing lane at times.")
        elif result.status == "pass":
            self._quickest = min(result.seconds, self._quickest or result.seconds)

    @cached_property
    def _comes_every_time(self) -> bool:
        """iree-compile has threads, so one of its crashes may come only now and then."""
        study, symptom = self._study, self._symptom
        result = symptom.run.result
        for _ in range(_CRASHES_AGAIN if symptom.finding.kind == "crash" else 0):
            again = study.run(symptom.name, symptom.lane, allowance=study.seconds_left / 4)
            if again.result.status == "skip" and not again.setting:
                break
            crashed = any(finding.in_compiler for finding in again.result.findings)
            result.trials, result.failures = result.trials + 1, result.failures + crashed
            study.record(symptom.name, symptom.run)
            if not crashed:
                return False
        return True
