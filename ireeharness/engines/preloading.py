"""Puts our libraries into one child of an engine, and tells if they did not get there."""

import os
from collections.abc import Sequence
from pathlib import Path

from ireeharness import locations
from ireeharness.apple import inserted
from ireeharness.engines.base import Runner
from ireeharness.host import sentinel

_KEPT_OUT = (
    "The process did not load our libraries, so it had no flight recorder and no chaos inside it. "
    "It may be linked statically, or be one that macOS protects."
)
_ALONE = (
    "Only the program itself was watched, and none that it starts or executes: without System "
    "Integrity Protection, our libraries would abort any of macOS's own."
)


class Preloading:
    def __init__(
        self, runner: Runner, program: str | os.PathLike[str], first: Sequence[Path], stacks: Path
    ) -> None:
        """`first` are loaded before chaos, holds and the sentinel, which writes to `stacks`."""
        self._setting, self._stacks = runner.setting, stacks
        self.environment = _environment(runner, program, first, stacks)

    @property
    def notes(self) -> list[str]:
        """Once the child has run."""
        is_due = self.environment or not self._setting.lane.launcher
        if is_due and not self._stacks.exists():
            return [_KEPT_OUT]
        return [_ALONE] if sentinel.ALONE in self.environment and not self._setting.compiled else []


def _environment(
    runner: Runner, program: str | os.PathLike[str], first: Sequence[Path], stacks: Path
) -> dict[str, str]:
    lane, wants_chaos = runner.setting.lane, runner.chaos.scope
    if runner.for_holds:
        holds, own_sentinel = runner.for_holds
        libraries = [holds] if lane.launcher else [*first, holds]
        return sentinel.environment(program, stacks, libraries, own_sentinel)
    if not lane.launcher:
        chaos = [locations.library("chaos")] if wants_chaos else []
        return sentinel.environment(program, stacks, [*first, *chaos])
    if not (built := inserted.libraries(lane).paths):
        return {}
    libraries = [*first, *([built["chaos"]] if wants_chaos else []), built["sentinel"]]
    return inserted.environment(libraries) | sentinel.arming(stacks)
