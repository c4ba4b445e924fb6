"""Tells the chaos library, from inside a worker, what to do to each trial."""

import ctypes

from ireeharness.engines.chaos.recipe import Scope, recipe


class Hooks:
    def __init__(self, scope: Scope) -> None:
        process = ctypes.CDLL(None)
        self._begin, self._end = process.ireeharness_chaos_begin, process.ireeharness_chaos_end
        self._scope = scope

    def begin_trial(self, seed: int, flags: tuple[str, ...]) -> None:
        self._begin(recipe(seed, self._scope, flags).spell().encode())

    def end_trial(self) -> None:
        self._end()
