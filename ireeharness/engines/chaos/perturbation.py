"""What is done to one trial, as a value that can be stored and printed. Workers import this."""

from typing import NamedTuple

from ireeharness.engines.chaos import recipe as recipes
from ireeharness.engines.chaos.recipe import Recipe, Scope
from ireeharness.engines.holds.hold import Hold

# IREE zeroes new tensors, which hides a read of one. With this, it fills them with 0xCD.
_POISON_FLAG = "--device_allocator=debug"
_AFFINITIES = {
    recipes.SPREAD: "spread over the CPUs",
    recipes.ONE_CPU: "all on one CPU",
    recipes.SCATTERED: "on random CPUs",
}
_ORDERS = {recipes.REVERSED: "reversed workgroups", recipes.SHUFFLED: "shuffled workgroups"}


class Perturbation(NamedTuple):
    """With only a seed, it leaves the trial alone."""

    seed: int = 0
    workers: int | None = None
    poisons_tensors: bool = False
    recipe: Recipe | None = None
    """For native/chaos, where that is loaded."""
    hold: Hold | None = None

    @property
    def flags(self) -> tuple[str, ...]:
        """The runtime's, beside the lane's own. Other flags take another device."""
        workers = (f"--task_topology_group_count={self.workers}",) if self.workers else ()
        return (*workers, _POISON_FLAG) if self.poisons_tensors else workers

    @property
    def environment(self) -> dict[str, str]:
        """For a process that runs only this trial."""
        chaos = {"IREEHARNESS_CHAOS": self.recipe.spell()} if self.recipe else {}
        return {"IREEHARNESS_SEED": str(self.seed), **chaos}

    def __str__(self) -> str:
        recipe = self.recipe or Recipe()
        parts = [
            self.workers and f"{self.workers} workers",
            _AFFINITIES.get(recipe.affinity),
            _ORDERS.get(recipe.order),
            recipe.line_up and "lined up",
            recipe.starve and "one thread starved",
            recipe.preempt and "preempted",
            recipe.poison and f"memory poisoned ({recipe.poison:#x})",
            self.poisons_tensors and "tensors poisoned",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))


class Chaos(NamedTuple):
    """The kinds that reach one lane, from which each seed picks some."""

    scope: Scope | None = None
    """`None` where native/chaos is not loaded."""
    lacking: tuple[str, ...] = ()
    """The fields of a recipe that would have no effect here."""
    varies_workers: bool = False
    poisons_tensors: bool = False
    seeds_per_device: int = 1

    def at(self, seed: int) -> Perturbation:
        if not (self.scope or self.varies_workers or self.poisons_tensors):
            return Perturbation(seed)
        device = recipes.device(seed // self.seeds_per_device)
        poisons = self.poisons_tensors and device.poisons_buffers
        recipe = self.scope and recipes.recipe(seed, self.scope, poisons)
        if recipe and self.lacking:
            recipe = recipe._replace(**dict.fromkeys(self.lacking, 0))
        return Perturbation(seed, device.workers if self.varies_workers else None, poisons, recipe)

    def on_one_device(self, seeds: range) -> range:
        """The first of the seeds, as far as they have the same flags."""
        if not (self.varies_workers or self.poisons_tensors):
            return seeds
        return seeds[: self.seeds_per_device - seeds.start % self.seeds_per_device]
