"""Chooses the sites that are held together in each trial of a sweep. No I/O."""

import itertools
import random
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ireeharness.engines.holds.hold import Site
from ireeharness.trials.holds.styles import STYLES, Style
from ireeharness.trials.holds.survey import Survey

# The sites of one trial share its time. More of them make a sweep quicker, and each hold rarer.
GROUP, _SHARING_GROUP = 12, 8
# Another number of workers takes some engines a new process, so a few groups have one style.
_GROUPS_IN_A_STYLE = 3


class Group(NamedTuple):
    sites: tuple[Site, ...]
    style: Style
    lap: int = 0
    """How many sweeps were finished before this one."""
    unseen: tuple[Site, ...] = ()
    """Sites that no trial has executed yet. They cost nothing until one does."""


def sweeps(survey: Survey, seed: int) -> Iterator[Group]:
    """Without end. A sweep has the likely sites, the others, and then those that share memory."""
    dice = random.Random(seed)

    def cut(sites: Collection[Site], size: int) -> list[tuple[Site, ...]]:
        order = dice.sample(sorted(sites), len(sites))
        return [tuple(order[start : start + size]) for start in range(0, len(order), size)]

    def in_turn(styles: Collection[Style]) -> Iterator[Style]:
        return itertools.cycle([style for style in styles for _ in range(_GROUPS_IN_A_STYLE)])

    any_style, for_several = in_turn(STYLES), in_turn([s for s in STYLES if s.together > 1])

    def apart(sites: set[Site], lap: int) -> Iterator[Group]:
        for some in cut(sites, GROUP):
            yield Group(
                some, next(any_style), lap, (*(survey.candidates.keys() - survey.executed),)
            )

    for lap in itertools.count():
        likely, atomic = survey.likely, set(filter(survey.is_atomic, survey.executed))
        # A hold may need the right style, so the likeliest sites get several turns.
        for sites in (atomic, likely, atomic, survey.executed - likely, atomic):
            yield from apart(sites, lap)
        yield from apart(survey.executed - survey.held, lap)  # they ran while others were held
        sharing = [some for sites in survey.sharing for some in cut(sites, _SHARING_GROUP)]
        for some in dice.sample(sharing, len(sharing)):
            yield Group(some, next(for_several), lap)
