"""From a trial that failed with many sites held to the one site that does it. No I/O.

One failure proves nothing: where a fault is common, it comes under innocent sites too. So a site
counts only once fresh trials have failed far more often with it than without.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import ceil, log

from ireeharness.results.report import Count
from ireeharness.trials.statistics import chance_of_so_many

Choice = tuple[str, ...]
"""The sites that are held in one trial."""

# Of a failed trial's sites. The guilty one was mostly among the last that were held.
_SUSPECTS, _FIRST_SUSPECTS = 16, 3
# A fault that comes this often unaided fails many innocent groups. Following one takes dozens of
# trials, so a group must first fail so many times in a row that luck would seldom do it.
NOISY, _LUCKY_LEADS = 0.08, 0.15
# Where no site does it alone, they get so many trials together to fail twice.
_TRIES_TOGETHER, _TOGETHER_RISK = 32, 0.2
# A site is needed if the others pass this many times as often as it takes them all to fail.
_TO_BE_NEEDED = 3
_TRIES_ALONE = 8

# The fresh trials for a site that has failed once, and the chance that luck gets it through them.
_SECOND_LOOK, _SECOND_LOOK_RISK = 8, 0.02
# A site that fails so many times in a row is as good as any can be.
_STREAK = 8
_FINALISTS = 3


def noise(unaided: Count) -> float:
    """The rate of failures, kept below 1."""
    return unaided.failures / (unaided.trials + 1)


class Narrowing:
    def __init__(self, fails: Callable[[Choice], bool], unaided: Callable[[], Count]) -> None:
        """`fails` runs one trial. `unaided` is of trials like the last that failed."""
        self._fails, self._unaided = fails, unaided
        self._counts: dict[Choice, Count] = defaultdict(Count)

    def follow(self, lead: Sequence[str]) -> Choice | None:
        """The fewest sites that make the fault come. `lead` has the latest first."""
        group = tuple(lead[:_SUSPECTS])
        if not (group and self._is_more_than_luck(group)):
            return None
        singles: list[Choice] = [(site,) for site in group]
        first = singles[:_FIRST_SUSPECTS]
        if found := self._first_to_stand_out([*first, *singles, *first]):
            return found
        if len(group) == 1 or not (fewest := self._fewest(group)):
            return None
        # A site may do it alone after all, in a style that it has yet to be tried in.
        if len(fewest) > 1 and (
            found := self._first_to_stand_out([(site,) for site in fewest] * _TRIES_ALONE)
        ):
            return found
        return fewest if noise(self._unaided()) < NOISY or self._stands_out(fewest) else None

    def _is_more_than_luck(self, group: Choice) -> bool:
        if (rate := noise(self._unaided())) < NOISY:
            return True
        return all(self._try(group) for _ in range(min(_STREAK, ceil(log(_LUCKY_LEADS, rate)))))

    def _fewest(self, together: Choice) -> Choice | None:
        """Leaves out one site after another, for as long as the rest still fail."""
        seen = Count()
        while seen.failures < 2 and seen.trials < _TRIES_TOGETHER:
            seen += Count(1, self._try(together))
        if seen.failures < 2 or chance_of_so_many(seen, self._unaided()) > _TOGETHER_RISK:
            return None
        for site in reversed(together):
            rest = tuple(other for other in together if other != site)
            tries = _TO_BE_NEEDED * seen.trials // seen.failures if rest else 0
            if made := next((n + 1 for n in range(tries) if self._try(rest)), None):
                together, seen = rest, seen + Count(made, 1)
        return together

    def best_of(self, choices: Sequence[Choice]) -> Choice:
        """The first that always fails, or else the one that fails most."""
        for choice in choices:
            if all(self._try(choice) for _ in range(_STREAK)):
                return choice
        finalists = sorted(choices, key=self._rate, reverse=True)[:_FINALISTS]
        for choice in finalists * _STREAK if len(finalists) > 1 else ():
            self._try(choice)
        return max(finalists, key=self._rate)

    def _first_to_stand_out(self, choices: Iterable[Choice]) -> Choice | None:
        return next((c for c in choices if self._try(c) and self._stands_out(c)), None)

    def _stands_out(self, choice: Choice) -> bool:
        fresh = Count()
        while (left := _SECOND_LOOK - fresh.trials) > 0:
            if chance_of_so_many(fresh + Count(left, left), self._unaided()) >= _SECOND_LOOK_RISK:
                return False
            fresh += Count(1, self._try(choice))
            if fresh.failures > 1 and chance_of_so_many(fresh, self._unaided()) < _SECOND_LOOK_RISK:
                return True
        return False

    def _try(self, choice: Choice) -> bool:
        failed = self._fails(choice)
        self._counts[choice] += Count(1, failed)
        return failed

    def _rate(self, choice: Choice) -> float:
        """As if it had passed twice more, so that a single failure does not lead the field."""
        return self._counts[choice].failures / (self._counts[choice].trials + 2)
