"""One way to run a workload, and the limits that it runs under."""

from typing import Literal

import msgspec

from ireeharness.results.copyable import Copyable
from ireeharness.units import count

Sanitizer = Literal["plain", "asan", "tsan"]
EngineName = Literal["wheel", "tool", "embedded", "runner", "program"]

CPU_DRIVERS = ("local-sync", "local-task", "vmvx")
EVERY_SITE = ("all",)
"""As a lane's `holds`: sweep the whole scheduler, a group of sites in each trial."""
SANITIZERS: tuple[Sanitizer, ...] = ("plain", "asan", "tsan")

BACKEND_OF_DRIVER = {
    "vmvx": "vmvx",
    "cuda": "cuda",
    "hip": "rocm",
    "metal": "metal-spirv",
    "vulkan": "vulkan-spirv",
}


class Lane(Copyable, msgspec.Struct, frozen=True, kw_only=True):
    """How to compile and run a workload. Fields left at `None` take IREE's or our default."""

    driver: str = "local-task"
    """A HAL driver, or `vmvx` for the vmvx backend on local-task."""
    backend: str | None = None
    sanitizer: Sanitizer = "plain"
    workers: int | None = None
    engine: EngineName | None = None
    iree: str | None = None
    """The PyPI release of the compiler and the runtime; the installed one if `None`."""
    iree_runtime: str | None = None
    """The runtime's release, where it differs from `iree`."""
    runtime: str | None = None
    """The path of a runtime that the user has built, of this lane's flavour."""
    compiler: str | None = None
    """The path of a compiler that the user has built. `iree` is then the runtime's release."""
    launcher: tuple[str, ...] = ()
    """A command to put in front of the runtime's program, such as an emulator."""
    target: str | None = None
    """A named cross-compilation target; the host if `None`."""
    compile_flags: tuple[str, ...] = ()
    run_flags: tuple[str, ...] = ()
    probe: bool = True
    """Whether a plain lane carries the probe's flight recorder, where it can."""
    chaos: bool = False
    """Whether each trial's seed perturbs the schedule."""
    holds: tuple[str, ...] = ()
    """The sites at which threads are held. They take the place of chaos."""
    contract: bool = False
    """Whether the probe checks the scheduler's contract. With chaos or holds it always does."""

    @property
    def checks_contract(self) -> bool:
        return self.contract or self.chaos or bool(self.holds)

    @property
    def hal_driver(self) -> str:
        return "local-task" if self.driver == "vmvx" else self.driver

    @property
    def on_cpu(self) -> bool:
        return self.hal_driver.startswith("local-")

    @property
    def target_backend(self) -> str:
        return self.backend or BACKEND_OF_DRIVER.get(self.driver.partition(":")[0], "llvm-cpu")

    def on_driver(self, driver: str, backend: str | None = None) -> "Lane":
        """Spells each combination in one way, so that equal lanes compare equal."""
        backend = backend or self.target_backend
        workers = self.workers if driver == "local-task" else None
        holds = self.holds if driver == "local-task" else ()
        driver = "vmvx" if (backend, driver) == ("vmvx", "local-task") else driver
        return self.with_driver(driver).replace(backend=backend, workers=workers, holds=holds)

    def with_driver(self, driver: str) -> "Lane":
        """A program's further CPU devices move along with its first."""
        moved = self.replace(driver=driver)
        if moved.hal_driver == self.hal_driver or not moved.on_cpu:
            return moved
        further = f"--device={moved.hal_driver}"
        flags = (further if flag.startswith("--device=local-") else flag for flag in self.run_flags)
        return moved.replace(run_flags=tuple(flags))

    @property
    def label(self) -> str:
        """A short name that tells this lane from the others in a report."""
        parts = [self.driver]
        if self.backend and self.backend != Lane(driver=self.driver).target_backend:
            parts.append(self.backend)
        if self.sanitizer != "plain":
            parts.append(self.sanitizer)
        if self.workers is not None:
            parts.append(count(self.workers, "worker"))
        if self.iree_runtime:
            parts.append(f"runtime {self.iree_runtime}")
        return ", ".join(parts)


class Limits(Copyable, msgspec.Struct, frozen=True, kw_only=True):
    """What a child may use. Fields left at `None` scale with the program and the machine."""

    timeout: float | None = None
    """Seconds that one call, or one compilation, may take before it counts as a hang."""
    times_compiler: bool = True
    """Whether `timeout` holds for the compiler too."""
    compile_patience: float | None = None
    """Seconds that make a hang of a compilation, once one like it has been waited out in full."""
    memory: int | None = None
    """Resident bytes for a child and its descendants."""
    deadline: float | None = None
    """The `time.monotonic()` at which the budget ends. A lane still running then is a skip."""
