"""The kinds of chaos that a seed stands for. Workers import this, so it imports little.

Each trial has only some of the kinds, since one can hide what another would show: two workers on
one CPU never collide, and a starved one meets nobody.
"""

import hashlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

SPREAD, ONE_CPU, SCATTERED = 1, 2, 3
REVERSED, SHUFFLED = 1, 2

# Few workers meet the same peers again and again; far more than there are cores get descheduled
# in the middle of everything. The runtime allows 64.
_WORKERS = (2, 2, 2, 3, 3, 4, 5, 7, 8, 16, 32, 64)

# As floats: a NaN, a huge number and a tiny one. As pointers, all are invalid.
_POISONS = (0xFF, 0x7F, 0xA5)


Scope = Literal["threaded", "serial"]
"""On a driver without workers, chaos leaves the one thread alone."""


class Recipe(NamedTuple):
    """The fields are those of native/chaos/recipe.h, which says what they do. 0 is off."""

    seed: int = 0
    affinity: int = 0
    order: int = 0
    line_up: int = 0
    starve: int = 0
    preempt: int = 0
    poison: int = 0
    poison_slabs: int = 0

    def spell(self) -> str:
        return " ".join(map(str, self))


class Device(NamedTuple):
    """What is fixed when a device is opened, and so holds for several seeds in a row."""

    workers: int
    poisons_buffers: bool


def recipe(seed: int, scope: Scope, poison_slabs: bool = False) -> Recipe:
    dice = _Dice(b"recipe", seed)
    order, poison = dice.roll((0, 0, REVERSED, SHUFFLED)), dice.roll((0, 0, 0, *_POISONS))
    calm = Recipe(seed, order=order, poison=poison, poison_slabs=int(poison_slabs))
    if scope == "serial":
        return calm
    line_up = dice.roll((0, 0, 0, 1, 1, 1, 1, 1, 1, 8))
    affinity = SPREAD if line_up else dice.roll((0, SPREAD, ONE_CPU, SCATTERED))
    starve = dice.roll((0,) * 9 + (1, 2, 3))
    dice.roll((0,))  # unused, so that the numbers in stored journals keep their meaning
    preempt = dice.roll((0, 0, 0, 0, 2, 16))
    return calm._replace(line_up=line_up, affinity=affinity, starve=starve, preempt=preempt)


def device(number: int) -> Device:
    """Every fourth poisons. Those are all alike, since a process can never close one."""
    if number % 4 == 1:
        return Device(4, poisons_buffers=True)
    return Device(_Dice(b"device", number).roll(_WORKERS), poisons_buffers=False)


class _Dice:
    """The same on every machine and under every Python, which `random` does not promise."""

    def __init__(self, purpose: bytes, seed: int) -> None:
        self._bytes = iter(hashlib.blake2s(b"%d" % seed, person=purpose).digest())

    def roll(self, choices: Sequence[int]) -> int:
        return choices[next(self._bytes) * len(choices) >> 8]
