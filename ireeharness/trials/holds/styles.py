"""How a trial's sites are held: with how many workers, for how long, and how many at once. No I/O.

No one way suits every race. A lost wake-up may need few workers, so that none comes to the rescue.
A site that runs only under contention needs many, and short holds that keep the contention up.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from ireeharness.engines.holds.hold import Hold, Site
from ireeharness.results.report import Count

# The system sleeps no shorter.
_SHORTEST = 50e-6
# In a slow lane, holds are longer by as much as its trials outlast this.
_QUICK_TRIAL, _MOST_STRETCH = 0.2, 8.0
_EVERY_THREAD = 1024


class Style(NamedTuple):
    workers: int
    longest: float
    together: int
    skips: int
    """As in `Hold`."""


STYLES = (
    Style(8, 1.6e-3, _EVERY_THREAD, 0),
    Style(2, 3.2e-3, 1, 1),
    Style(16, 0.4e-3, _EVERY_THREAD, 0),
    Style(4, 12.8e-3, 1, 3),
    Style(3, 0.8e-3, 2, 0),
    Style(16, 3.2e-3, _EVERY_THREAD, 2),
    Style(2, 51.2e-3, 2, 0),  # lets the others finish a small job even on a loaded machine
    Style(4, 0.4e-3, 1, 5),
)
CROWDED = tuple(style for style in STYLES if style.together == _EVERY_THREAD)
TRIALS_FOR_EVERY_STYLE = 2 * len(STYLES)
"""A hold's rate is that of its best style, which takes up to so many trials to find."""


class Share(NamedTuple):
    """The seconds of holds in a trial: at least these, or so many times the trial's own."""

    seconds: float
    times: float


FOR_A_GROUP, FOR_CHOSEN_SITES = Share(0.1, 1.0), Share(0.5, 2.0)


def hold(image: str, sites: tuple[Site, ...], style: Style, share: Share, seconds: float) -> Hold:
    """For a trial of `seconds`. Each site rests for so long that its holds are spread over it."""
    budget = max(share.seconds, share.times * seconds)
    stretch = min(max(1.0, seconds / _QUICK_TRIAL), _MOST_STRETCH)
    times = _SHORTEST * stretch, style.longest * stretch, 2 * budget
    return Hold(image, sites, *times, len(sites) * seconds / budget, style.together, style.skips)


def nearest(style: Style, among: Collection[Style]) -> Style:
    return min(
        among, key=lambda s: (abs(s.workers - style.workers), abs(s.longest - style.longest))
    )


class Preference:
    """Keeps to a style while it makes trials fail, and otherwise tries the others in turn."""

    def __init__(self, sites: int = 1, first: Style | None = None) -> None:
        """Several sites are for holding several threads."""
        useful = (style for style in STYLES if sites == 1 or style.together > 1 or style == first)
        self._order = sorted(useful, key=lambda style: style != first)
        self._counts: dict[Style, Count] = defaultdict(Count)

    def choose(self, among: Collection[Style] = STYLES) -> Style:
        def promise(style: Style) -> float:
            """A style that is yet to be tried counts as failing two times in three."""
            return (self._counts[style].failures + 1) / (self._counts[style].trials + 1.5)

        return max((style for style in self._order if style in among), key=promise)

    def note(self, style: Style, failed: bool) -> None:
        self._counts[style] += Count(1, failed)
