"""Builds the sentinel, the probe and chaos for the iOS simulator, and inserts them there.

A simulator's program is a process of this Mac, so it can share files with us. But it loads only
libraries that were built for the simulator, and a wheel holds none.
"""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ireeharness import locations
from ireeharness.apple import spawned
from ireeharness.apple.targets import is_on_darwin
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host.stopping import OutOfTime
from ireeharness.results import Lane
from ireeharness.toolchain import build
from ireeharness.toolchain.cmake import BuildFailed

NAMES = ("probe", "chaos", "sentinel")

_TARGET = "ios-simulator-"
_VARIABLE = "DYLD_INSERT_LIBRARIES"
_NEED_LINUX = (
    "Holds, leaks, and chaos in where threads run, when they are preempted and what fresh heap "
    "memory holds: those need Linux."
)


@dataclass(frozen=True)
class Libraries:
    paths: Mapping[str, Path] = field(default_factory=dict)
    """By name. Empty where the lane goes without them."""
    failure: str | None = None
    """What a lane in the simulator then lacks, and why."""


def applies(lane: Lane) -> bool:
    return spawned.is_simulator(lane.launcher) and (lane.target or "").startswith(_TARGET)


def toolchain_file() -> Path:
    named = os.environ.get("CMAKE_TOOLCHAIN_FILE")
    ours = locations.sources() / "toolchains" / "ios-simulator.cmake"
    return Path(named).absolute() if named else ours


def libraries(lane: Lane) -> Libraries:
    """A lane can run without them, so a build that fails is no error."""
    if not applies(lane):
        return Libraries()
    return _build((lane.target or "").removeprefix(_TARGET), toolchain_file())


def gaps(lane: Lane) -> list[str]:
    """What a lane on macOS or in the simulator goes without, for "Not checked"."""
    if not (is_on_darwin(lane) and lane.on_cpu):
        return []
    return [*filter(None, [libraries(lane).failure]), _NEED_LINUX]


def environment(paths: Sequence[object]) -> dict[str, str]:
    """For `spawned`. The user's own libraries come after these."""
    users = os.environ.get(f"SIMCTL_CHILD_{_VARIABLE}")
    return {_VARIABLE: ":".join(map(str, filter(None, [*paths, users])))}


@functools.cache
def _build(arch: str, toolchain: Path) -> Libraries:
    def product(name: str) -> Path:
        target, file = f"ireeharness_{name}", f"libireeharness_{name}.dylib"
        definitions = {"CMAKE_OSX_ARCHITECTURES": arch}
        return build.product(
            name, target, file, "plain", None, platform=toolchain, definitions=definitions
        )

    try:
        return Libraries({name: product(name) for name in NAMES})
    except (MachineTrouble, OutOfTime):
        raise
    except (BuildFailed, CannotTest, FileNotFoundError) as error:
        return Libraries(
            failure="The flight recorder and chaos in the simulator: our libraries could not be "
            f"built with {toolchain.name}. {' '.join(str(error).split())[:400]}"
        )
