"""Starts an engine's child, directly or under the lane's launcher."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ireeharness.apple import spawned
from ireeharness.diagnostics import dump
from ireeharness.engines.setting import Setting
from ireeharness.host import sentinel
from ireeharness.host.child import Argv, Child


def start(
    setting: Setting,
    argv: Argv,
    env: Mapping[str, str],
    preload: Sequence[Path],
    stacks: Path,
    pass_fds: Sequence[int] = (),
) -> Child:
    """`stacks` is the file for the sentinel. Under a launcher, our libraries stay out."""
    launcher = setting.lane.launcher
    if spawned.is_simulator(launcher):
        return spawned.Spawned(launcher, argv, env=env, memory_limit=setting.limits.memory)
    if not launcher:
        env = {**env, **sentinel.environment(stacks, preload)}
    return Child([*launcher, *argv], env=env, pass_fds=pass_fds, memory_limit=setting.limits.memory)


def read_stacks(child: Child, stacks: Path) -> dump.Dump | None:
    """Of a child that has finished: from the sentinel, or from the simulator's crash report."""
    return child.dump if isinstance(child, spawned.Spawned) else dump.read(stacks)
