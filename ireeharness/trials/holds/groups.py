"""Chooses what to hold together, and for how long. No I/O."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ireeharness.engines.holds.hold import Hold, Site
from ireeharness.trials.holds.survey import Survey

# The sites of one trial share its time. More of them make a sweep quicker, and each hold rarer.
_GROUP, _SHARING_GROUP = 12, 6

# The system sleeps no shorter.
_SHORTEST = 50e-6
# The longest hold, in turn. The first lets the other threads finish a small job and go to sleep,
# and the last does that on a loaded machine.
_LONGEST = (3.2e-3, 12.8e-3, 3.2e-3, 51.2e-3)
# In a slow lane, holds are longer by as much as its trials outlast this.
_QUICK_TRIAL, _MOST_STRETCH = 0.2, 8.0

# The seconds of holds in a trial: at least these, or so many times the trial's own.
_FOR_A_GROUP, _FOR_CHOSEN_SITES = (0.2, 1.0), (0.8, 2.0)


class Group(NamedTuple):
    sites: tuple[Site, ...]
    lap: int = 0
    """How many sweeps were finished before this one."""
    together: int = 1
    unseen: tuple[Site, ...] = ()
    """Sites that no trial has executed yet. They cost nothing until one does."""


def sweeps(survey: Survey, seed: int) -> Iterator[Group]:
    """Without end. A sweep has the likely sites, the others, and those that share memory."""
    dice = random.Random(seed)

    def cut(sites: Sequence[Site], size: int) -> list[tuple[Site, ...]]:
        order = dice.sample(sites, len(sites))
        return [tuple(order[start : start + size]) for start in range(0, len(order), size)]

    def alone(sites: set[Site], lap: int) -> Iterator[Group]:
        for some in cut(sorted(sites), _GROUP):
            yield Group(some, lap, unseen=tuple(survey.candidates.keys() - survey.executed))

    for lap in itertools.count():
        likely = survey.likely
        yield from alone(likely, lap)
        yield from alone(survey.executed - likely, lap)
        # A site that ran only while another was held gets a second chance.
        yield from alone(likely | (survey.executed - survey.held), lap)
        sharing = [some for sites in survey.sharing for some in cut(sites, _SHARING_GROUP)]
        yield from (Group(some, lap, together=2) for some in dice.sample(sharing, len(sharing)))


def for_group(image: str, group: Group, trial_seconds: float) -> Hold:
    longest = _LONGEST[group.lap % len(_LONGEST)]
    hold = _timed(image, group.sites, longest, _FOR_A_GROUP, trial_seconds)
    return hold._replace(sites=group.sites + group.unseen, together=group.together)


def for_chosen(image: str, sites: tuple[Site, ...], seed: int, trial_seconds: float) -> Hold:
    """What `--hold` does. With several sites, two threads can be held at once."""
    dice = random.Random(seed)
    hold = _timed(image, sites, dice.choice(_LONGEST), _FOR_CHOSEN_SITES, trial_seconds)
    return hold._replace(together=dice.choice((1, 1, 1, 2) if len(sites) == 1 else (1, 2, 2, 2)))


def _timed(
    image: str, sites: tuple[Site, ...], longest: float, share: tuple[float, float], seconds: float
) -> Hold:
    """The sites rest for so long that the holds are spread over the whole trial."""
    budget = max(share[0], share[1] * seconds)
    stretch = min(max(1.0, seconds / _QUICK_TRIAL), _MOST_STRETCH)
    rest = len(sites) * seconds / budget
    return Hold(image, sites, _SHORTEST * stretch, longest * stretch, 2 * budget, rest)
