"""The engines, and what each can do. `select.choose` picks one; the rest ask for these traits."""

from dataclasses import dataclass

from ireeharness.results import EngineName


@dataclass(frozen=True)
class Engine:
    name: EngineName
    runs_modules: bool = True
    """Or else the user's own executable, which has its IREE built in."""
    in_python: bool = False
    """Whether it is a long-lived Python worker, rather than a program started for each trial."""
    needs_build: bool = False
    """Whether it is our code, built against the user's runtime."""
    stripped: bool = False
    """Whether the runtime's frames have no names in it."""
    reads_flags_once: bool = False
    seeds_per_device: int = 1
    """How many chaotic trials share a device, given what it costs to open another."""
    flags: tuple[str, ...] | None = None
    """How the names start of those of iree-run-module's flags that it obeys, if not all."""


_OF_DRIVERS = ("task_", "cuda_", "hip_", "vulkan_", "metal_", "device_allocator")
_OF_TOOLING = (
    *_OF_DRIVERS,
    "executable_plugin",
    "module_mode",
    "parameter_mode",
    "trace_execution",
)

WHEEL = Engine("wheel", in_python=True, stripped=True, seeds_per_device=8, flags=_OF_DRIVERS)
EMBEDDED = Engine(
    "embedded",
    in_python=True,
    needs_build=True,
    reads_flags_once=True,
    seeds_per_device=32,
    flags=_OF_TOOLING,
)
TOOL = Engine("tool")
RUNNER = Engine("runner", needs_build=True, flags=_OF_TOOLING)
PROGRAM = Engine("program", runs_modules=False)

ENGINES = {engine.name: engine for engine in (WHEEL, EMBEDDED, TOOL, RUNNER, PROGRAM)}
