"""Which kinds of chaos reach a lane, and how its children get them."""

import sys
from pathlib import Path

from ireeharness import locations
from ireeharness.engines.chaos import recipe as recipes
from ireeharness.engines.chaos.recipe import POISON_FLAG
from ireeharness.engines.setting import Setting

_WORKERS_FLAG = "--task_topology_group_count"
_OLDEST_POISONING = "20240226.813"

# How many seeds share a device. The wheel's worker opens another in about the time of 8 short
# trials. The embedded one reads its flags once, and needs a new process. The rest start one anyway.
_SEEDS_PER_DEVICE = {"wheel": 8, "embedded": 32}

# Poisoning touches every page. Beyond this, that could decide whether a program fits.
_MOST_POISONED_BYTES = 256 << 20

_LINUX = sys.platform == "linux"
_AFFINITIES = {
    recipes.SPREAD: "spread over the CPUs",
    recipes.ONE_CPU: "all on one CPU",
    recipes.SCATTERED: "on random CPUs",
}
_ORDERS = {recipes.REVERSED: "reversed workgroups", recipes.SHUFFLED: "shuffled workgroups"}


class LaneChaos:
    """Does nothing to a lane without `chaos`."""

    def __init__(self, setting: Setting) -> None:
        lane, flags = setting.lane, setting.run_flags
        self._setting = setting
        self._per_device = _SEEDS_PER_DEVICE.get(lane.engine or "", 1)
        self._hooked = setting.probe is not None and setting.probe.kernels != "none"
        on_cpu = lane.chaos and lane.hal_driver.startswith("local-")
        threaded = lane.hal_driver == "local-task"
        scope: recipes.Scope = "threaded" if threaded else "serial"
        self.scope = scope if on_cpu and not lane.launcher else None
        """`None` where the library is not loaded."""

        # Not what the user has chosen, nor anything in the user's own program.
        def ours(prefix: str) -> bool:
            return on_cpu and bool(setting.calls) and not any(f.startswith(prefix) for f in flags)

        self._varies_workers = threaded and ours("--task_topology")
        self._poisons_buffers = (
            ours("--device_allocator")
            and lane.sanitizer == "plain"  # the debug allocator leaks its device
            and _static_bytes(setting) <= _MOST_POISONED_BYTES
            and setting.runtime_release.at_least(_OLDEST_POISONING)
        )

    @property
    def preload(self) -> list[Path]:
        return [locations.library("chaos")] if self.scope else []

    def environment(self, seed: int) -> dict[str, str]:
        """For a process that runs only that trial."""
        if self.scope is None:
            return {}
        return {"IREEHARNESS_CHAOS": recipes.recipe(seed, self.scope, self.flags(seed)).spell()}

    def flags(self, seed: int) -> tuple[str, ...]:
        """The runtime's flags for that trial, beside the lane's own."""
        if not (self._varies_workers or self._poisons_buffers):
            return ()
        device = recipes.device(seed // self._per_device)
        workers = [f"{_WORKERS_FLAG}={device.workers}"] if self._varies_workers else []
        poison = [POISON_FLAG] if self._poisons_buffers and device.poisons_buffers else []
        return (*workers, *poison)

    def on_one_device(self, seeds: range) -> range:
        """The first of the seeds, as far as they have the same flags."""
        if not (self._varies_workers or self._poisons_buffers):
            return seeds
        return seeds[: self._per_device - seeds.start % self._per_device]

    def describe(self, seed: int) -> str:
        """What is done to that trial, in words."""
        recipe = recipes.recipe(seed, self.scope) if self.scope else recipes.Recipe()
        workers = recipes.device(seed // self._per_device).workers
        parts = [
            self._varies_workers and f"{workers} workers",
            _LINUX and _AFFINITIES.get(recipe.affinity),
            self._hooked and _ORDERS.get(recipe.order),
            self._hooked and recipe.line_up and "lined up",
            (self._hooked or _LINUX) and recipe.starve and "one thread starved",
            _LINUX and recipe.futex and "futexes delayed",
            _LINUX and recipe.preempt and "preempted",
            (self._hooked or _LINUX) and recipe.poison and f"memory poisoned ({recipe.poison:#x})",
            POISON_FLAG in self.flags(seed) and "tensors poisoned",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))

    @property
    def notes(self) -> list[str]:
        """The kinds that the lane goes without."""
        lane = self._setting.lane
        if not lane.chaos:
            return []
        if not lane.hal_driver.startswith("local-"):
            return ["Chaos reaches only the CPU drivers."]
        if self.scope is None:
            return ["Under a launcher, chaos varies only the runtime's flags."]
        lacking = [
            not self._hooked
            and "Chaos did not reorder or line up workgroups, which takes the probe.",
            not self._poisons_buffers and "Chaos did not poison new tensors in this lane.",
            not _LINUX and "Affinity, futex delays, preemption and a poisoned heap need Linux.",
        ]
        return [note for note in lacking if note]


def _static_bytes(setting: Setting) -> int:
    statistics = setting.compiled.statistics if setting.compiled else None
    own = statistics.state_bytes + statistics.scratch_bytes if statistics else 0
    return own + max((call.input_bytes for call in setting.calls), default=0)
