"""Chooses the sites that are held together in each trial of a sweep. No I/O."""

import itertools
import random
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ireeharness.engines.holds.hold import Site
from ireeharness.trials.holds.styles import CROWDED, STYLES, Style
from ireeharness.trials.holds.survey import Survey

# The sites of one trial share its time. More of them make a sweep quicker, and each hold rarer.
GROUP = 12
# Another number of workers takes some engines a new process, so a few groups have one style.
_GROUPS_IN_A_STYLE = 3


class Group(NamedTuple):
    sites: tuple[Site, ...]
    style: Style
    lap: int = 0
    """How many sweeps were finished before this one."""
    unseen: tuple[Site, ...] = ()
    """Sites that no trial has executed yet. They cost nothing until one does."""


def sweeps(survey: Survey, seed: int, deep: bool = False) -> Iterator[Group]:
    """Without end. A sweep has every site, and every set of sites that share a word.

    A `deep` one also has those of neighbouring words, for a handshake that takes two.
    """
    dice = random.Random(seed)

    def cut(sites: Collection[Site]) -> list[tuple[Site, ...]]:
        order = dice.sample(sorted(sites), len(sites))
        return [tuple(order[start : start + GROUP]) for start in range(0, len(order), GROUP)]

    def in_turn(styles: Collection[Style]) -> Iterator[Style]:
        return itertools.cycle([style for style in styles for _ in range(_GROUPS_IN_A_STYLE)])

    any_style, for_several = in_turn(STYLES), in_turn([s for s in STYLES if s.together > 1])

    def apart(sites: set[Site], lap: int) -> Iterator[Group]:
        for some in cut(sites):
            yield Group(
                some, next(any_style), lap, (*(survey.candidates.keys() - survey.executed),)
            )

    def sharing(atomic: bool) -> list[tuple[Site, ...]]:
        words = [sites for sites in survey.sharing if any(map(survey.is_atomic, sites)) == atomic]
        groups = [some for sites in words for some in cut(sites)]
        return dice.sample(groups, len(groups))

    for lap in itertools.count():
        likely, atomic = survey.likely, set(filter(survey.is_atomic, survey.executed))
        # A hold may need the right style, so the likeliest sites get several turns.
        for sites in (atomic, likely, atomic):
            yield from apart(sites, lap)
        # A word that is updated atomically has a protocol, whose flaw may take several holds.
        yield from (Group(some, style, lap) for style in CROWDED for some in sharing(True))
        for style in CROWDED if deep else ():
            yield from (Group(x, style, lap) for sites in survey.adjoining for x in cut(sites))
        for sites in (survey.executed - likely, atomic):
            yield from apart(sites, lap)
        yield from apart(survey.executed - survey.held, lap)  # they ran while others were held
        yield from (Group(some, next(for_several), lap) for some in sharing(False))
