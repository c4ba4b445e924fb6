"""What a lane must preload for holds, and why they cannot work in some."""

import platform
import shutil
import sys
from pathlib import Path

from ireeharness import locations
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import Lane
from ireeharness.toolchain import build
from ireeharness.toolchain.cmake import BuildFailed

_ARM64 = "linux-arm64"
_ARM64_COMPILER = "aarch64-linux-gnu-g++"


def for_lane(lane: Lane) -> tuple[Path, Path]:
    """native/holds and the sentinel, for the lane's processor. Raises `CannotTest`."""
    if lane.hal_driver != "local-task":
        raise UsageError(
            f"Holds are for local-task's scheduler, which {lane.driver} does not use",
            "Leave out --hold or --driver.",
        )
    machine = platform.machine()
    if sys.platform != "linux" or machine not in ("x86_64", "aarch64"):
        raise CannotTest("Holds need Linux, on x86-64 or arm64")
    if lane.target not in (None, _ARM64):
        raise CannotTest(f"Holds need Linux, and the lane is for {lane.target}")
    if lane.target is None or machine == "aarch64":
        return locations.library("holds"), locations.library("sentinel")
    if shutil.which(_ARM64_COMPILER) is None:
        raise CannotTest(
            f"Holds under an emulator need {_ARM64_COMPILER}",
            "Install it (`apt install g++-aarch64-linux-gnu`).",
        )
    return _for_arm64("holds"), _for_arm64("sentinel")


def _for_arm64(name: str) -> Path:
    target = f"ireeharness_{name}"
    toolchain = locations.sources() / "toolchains" / f"{_ARM64}.cmake"
    try:
        return build.product(name, target, f"lib{target}.so", "plain", None, platform=toolchain)
    except BuildFailed as error:
        raise CannotTest(f"{_ARM64_COMPILER} cannot build lib{target}.so:\n{error}") from error
