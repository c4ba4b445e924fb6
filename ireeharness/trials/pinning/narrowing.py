"""From a trial that failed with many sites held to the one site that does it. No I/O.

One failure proves nothing: where a fault is common, it comes under innocent sites too. So a site
counts only once fresh trials have failed far more often with it than without.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ireeharness.results.report import Count
from ireeharness.trials.statistics import chance_of_so_many

Choice = tuple[str, ...]
"""The sites that are held in one trial."""

# Of a failed trial's sites. The guilty one was mostly among the last that were held.
_SUSPECTS, _FIRST_SUSPECTS = 16, 3
# Where no site does it alone, they get so many trials together to fail twice.
_TRIES_TOGETHER, _TOGETHER_RISK = 32, 0.2
# A site is needed if the others pass this many times as often as it takes them all to fail.
_TO_BE_NEEDED = 3

# The fresh trials for a site that has failed once, and the chance that luck gets it through them.
_SECOND_LOOK, _SECOND_LOOK_RISK = 8, 0.02
# A site that fails so many times in a row is as good as any can be.
_STREAK = 8
_FINALISTS = 3


class Narrowing:
    def __init__(self, fails: Callable[[Choice], bool], unaided: Callable[[], Count]) -> None:
        """`fails` runs one trial. `unaided` is asked only once there is something to compare."""
        self._fails, self._unaided = fails, unaided
        self._counts: dict[Choice, Count] = defaultdict(Count)

    def follow(self, lead: Sequence[str]) -> Choice | None:
        """The fewest sites that make the fault come. `lead` has the latest first."""
        singles: list[Choice] = [(site,) for site in lead[:_SUSPECTS]]
        first = singles[:_FIRST_SUSPECTS]
        if found := self._first_to_stand_out([*first, *singles, *first]):
            return found
        return self._fewest(tuple(lead[:_SUSPECTS])) if len(lead) > 1 else None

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
        while fresh.trials < _SECOND_LOOK:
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
