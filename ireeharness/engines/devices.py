"""Which HAL drivers have a device here."""

import difflib
import functools

from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import child, releases
from ireeharness.results import CPU_DRIVERS, Lane

CONTROL_DRIVERS = {
    "cuda": "an NVIDIA GPU and its driver",
    "hip": "an AMD GPU and ROCm",
    "metal": "a Mac",
    "vulkan": "a GPU with a Vulkan driver",
}
"""The drivers beside the CPU's, and what each needs."""

_LISTING_SECONDS = 60


def require(lane: Lane) -> None:
    """Raises unless the lane's driver has a device, before time is spent on compiling for it."""
    driver = lane.driver.partition(":")[0]
    if driver in CPU_DRIVERS or lane.runtime or lane.launcher:
        return
    release = releases.get(lane.iree_runtime or lane.iree)
    if has_device(release, driver):
        return
    if driver in CONTROL_DRIVERS:
        raise CannotTest(
            f"There is no {driver} device here", f"It needs {CONTROL_DRIVERS[driver]}."
        )
    known = [*CPU_DRIVERS, *CONTROL_DRIVERS]
    close = difflib.get_close_matches(driver, known, 1)
    raise UsageError(
        f"There is no driver {driver!r}",
        f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}.",
    )


@functools.cache
def has_device(release: releases.Release, driver: str) -> bool:
    argv = [str(release.tool("iree-run-module")), f"--list_devices={driver}"]
    ended = child.run(argv, timeout=_LISTING_SECONDS)
    return any(line.startswith(f"{driver}://") for line in ended.output.splitlines())
