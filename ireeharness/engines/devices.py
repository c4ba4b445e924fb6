"""Whether a lane has a device here, and one that its program is compiled for."""

import difflib
import functools

from ireeharness.compiler.devices import CPU_BACKENDS, backends_asked, driver_for
from ireeharness.compiler.flags import of_user
from ireeharness.engines import needs
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import child, releases
from ireeharness.results import CPU_DRIVERS, Lane
from ireeharness.workload import Workload

CONTROL_DRIVERS = {
    "cuda": "an NVIDIA GPU and its driver",
    "hip": "an AMD GPU and ROCm",
    "metal": "a Mac",
    "vulkan": "a GPU with a Vulkan driver",
}
"""The drivers beside the CPU's, and what each needs."""

_LISTING_SECONDS = 60
_INLINE = "The execution model is inline: the kernels run on the calling thread, with no driver."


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


def refuse_mismatch(workload: Workload, lane: Lane) -> None:
    if lane.on_cpu and lane.target_backend not in CPU_BACKENDS:
        driver = driver_for([f"--iree-hal-target-backends={lane.target_backend}"])
        raise CannotTest(
            f"{workload.name} is to be compiled for {lane.target_backend}, which "
            f"{lane.hal_driver} cannot run",
            f"Use --driver {driver}, or ask for llvm-cpu."
            if driver
            else "Ask for llvm-cpu or vmvx.",
        )


def notes(workload: Workload, lane: Lane) -> list[str]:
    asked = backends_asked(of_user(workload, lane))
    untested = [name for name in asked if name not in (lane.target_backend, *CPU_BACKENDS)]
    said = [f"The flags ask for {name}, which this lane does not test." for name in untested]
    return [*said, _INLINE] if needs.is_inline(workload, lane) else said


@functools.cache
def has_device(release: releases.Release, driver: str) -> bool:
    argv = [str(release.tool("iree-run-module")), f"--list_devices={driver}"]
    ended = child.run(argv, timeout=_LISTING_SECONDS)
    return any(line.startswith(f"{driver}://") for line in ended.output.splitlines())
