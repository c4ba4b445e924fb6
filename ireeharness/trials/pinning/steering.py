"""Chooses the style of each trial while a lead is followed. No I/O.

It keeps to the styles in which trials fail. But the number of workers may be enough to make them
fail, and no hold can stand out there. So a lead is not followed into styles noisier than its own.
"""

from collections.abc import Callable, Sequence

from ireeharness.results.report import Count
from ireeharness.trials.holds.styles import STYLES, Preference, Style
from ireeharness.trials.pinning.narrowing import NOISY, Choice, noise

_MANY_WORKERS = 8
_CLASSES = (
    tuple(style for style in STYLES if style.workers >= _MANY_WORKERS),
    tuple(style for style in STYLES if style.workers < _MANY_WORKERS),
)


class Steering:
    def __init__(
        self, attempt: Callable[[Choice, Style], bool], measure: Callable[[Sequence[Style]], Count]
    ) -> None:
        """`attempt` says whether a trial failed. `measure` runs those styles without holds."""
        self._attempt, self._measure = attempt, measure
        self._preferences: dict[Choice, Preference] = {}
        self._without: dict[tuple[Style, ...], Count] = {}
        self.promising = STYLES[0]
        """Of the last trial that failed."""
        self.styles: Sequence[Style] = STYLES
        """Those that suit the lead."""
        self.quiet: Sequence[Style] = STYLES
        """Those in which a sweep's failures are seldom luck, as far as is known."""

    def take_up_lead(self) -> None:
        """The lead is from a trial in the `promising` style."""
        self._preferences.pop((), None)
        rates = {style: noise(self.unaided(style)) for style in STYLES}
        self.styles = [s for s in STYLES if rates[s] <= max(NOISY, rates[self.promising])]
        self.quiet = [s for s in STYLES if rates[s] <= max(NOISY, min(rates.values()))]

    def fails(self, choice: Choice) -> bool:
        """The parts of one group share a preference, as each has few trials."""
        key, new = choice if len(choice) == 1 else (), Preference(len(choice), self.promising)
        preference = self._preferences.setdefault(key, new)
        style = preference.choose(self.styles)
        preference.note(style, failed := self._attempt(choice, style))
        self.promising = style if failed else self.promising
        return failed

    def unaided(self, like: Style | None = None) -> Count:
        """With about as many workers as that style has, or the `promising` one."""
        (styles,) = (styles for styles in _CLASSES if (like or self.promising) in styles)
        if styles not in self._without:
            self._without[styles] = self._measure(styles)
        return self._without[styles]
