"""Decides what the probe does in a lane, and how the module must be compiled for that."""

import platform
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ireeharness import locations
from ireeharness.apple import inserted
from ireeharness.apple.targets import SYSTEM_LINKER_VARIABLE
from ireeharness.compiler.ir import dump
from ireeharness.compiler.tools import Ability, Compiler, compiler_of
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import releases
from ireeharness.results import Checked, Lane, Sanitizer
from ireeharness.toolchain import binaries, detect, sanitizers
from ireeharness.toolchain.flags import for_kernels
from ireeharness.workload import Workload

Kernels = Literal["none", "plain", "probed", "stock", "unknown"]
"""`probed` kernels call the probe at every access. `stock` ones were sanitized by someone else.
Those that the user's own program loads are `unknown`.
"""

_MACHINES = ("x86_64", "aarch64", "arm64")

# LLVM's ASan pass is the one that instruments accesses of every width, so it serves both lanes.
_INSTRUMENT = (
    *for_kernels("asan"),
    "--force-attribute=sanitize_address",  # microkernels too, where they are not inlined
    "--asan-instrumentation-with-call-threshold=0",
    "--asan-memory-access-callback-prefix=ireeharness_",
    "--asan-opt-same-temp=false",  # or the store of a read-modify-write is left out
    "--asan-constructor-kind=none",
    "--asan-globals=false",
    "--asan-stack=false",
    "--iree-scheduling-optimize-bindings=false",  # each binding is then exactly one tensor
)
_LINKED = "ireeharness_linked.o"  # native/probe/linked.cc
# Every kernel loads the address of a binding. With that object, the library imports the second.
_CALLBACKS = frozenset({"ireeharness_load8", "ireeharness_probe_search"})

_OWN_DETECTOR = (
    "Races were sought by the probe's own detector, in the kernels alone. The scheduler's memory "
    "and its fills and copies need a runtime built with TSan (--runtime)."
)
_NOT_THE_RUNTIME = (
    "The runtime's own code is not instrumented: ASan sees its allocations, fills and copies. "
    "The rest needs a runtime built with ASan (--runtime)."
)
_STACK_ARRAYS = "An overrun that stays within a kernel's own stack frame or constants is not seen."
_ASSEMBLY = "Accesses by NEON's structured loads and stores, or by assembly, are not seen."
_STOCK = {
    "asan": "The module has stock ASan checks, which miss an overrun into padding or a "
    "neighbouring tensor. Run its source for exact bounds.",
    "tsan": "The module has stock TSan checks, which miss accesses wider than 16 bytes. "
    "Run its source for every width.",
}


class FlavourMismatch(UsageError):
    """A prebuilt module is not of the lane's flavour. Where lanes are many, that one is a skip."""


@dataclass(frozen=True)
class ProbePlan:
    sanitizer: Sanitizer
    kernels: Kernels
    program: Path
    own_runtime: bool = False
    """Whether the runtime is the user's, and built with the lane's sanitizer."""
    preload: tuple[Path, ...] = ()
    """The sanitizer's runtime, if the child does not bring it along."""
    finds_leaks: bool = False
    dumps: bool = False
    linker: Path | None = None
    library: Path | None = None
    """The probe's build for the simulator, in a lane that runs there."""

    def compile_flags(self, out: Path) -> list[str]:
        """A plain lane's flags only ask for a dump: its module is what stock IREE gives."""
        flags = list(_INSTRUMENT) if self.kernels == "probed" else []
        return flags + (dump.flags(out) if self.dumps else [])

    @property
    def compile_env(self) -> dict[str, str]:
        if self.linker is None:
            return {}
        command = [self.linker, "-flavor", "gnu", locations.built(_LINKED)]
        return {SYSTEM_LINKER_VARIABLE: shlex.join(map(str, command))}

    @property
    def key(self) -> list[str | Path]:
        """The same for `asan` and `tsan`, which share one module."""
        return [*self.compile_flags(Path()), *([locations.built(_LINKED)] if self.linker else [])]

    @property
    def checked(self) -> list[Checked]:
        if self.kernels == "unknown":
            return [] if self.sanitizer == "plain" else ["allocator"]
        checked: list[Checked] = ["kernels"] if self.kernels in ("probed", "stock") else []
        if self.sanitizer == "asan" or self.own_runtime:
            checked.append("allocator")
        return [*checked, "runtime"] if self.own_runtime else checked

    @property
    def notes(self) -> list[str]:
        notes: list[str] = []
        if self.kernels == "unknown":
            return notes
        if self.sanitizer == "tsan" and not self.own_runtime:
            unchecked = "vmvx has no native kernels, so only a runtime built with TSan checks it."
            notes.append(unchecked if self.kernels == "none" else _OWN_DETECTOR)
        if self.sanitizer == "asan" and not self.own_runtime:
            notes.append(_NOT_THE_RUNTIME)
        if self.sanitizer == "asan" and not self.finds_leaks:
            notes.append("Leaks were not sought: LeakSanitizer does not work on this system.")
        if self.kernels == "probed" and self.sanitizer == "asan":
            notes.append(_STACK_ARRAYS)
        if self.kernels == "probed" and platform.machine() != "x86_64":
            notes.append(_ASSEMBLY)
        if self.kernels == "stock" and not self.library:  # the target has its own notes
            notes.append(_STOCK[self.sanitizer])
        return notes


def plan(workload: Workload, lane: Lane) -> ProbePlan | None:
    """`None` for a plain lane that goes without the probe, and where the probe cannot reach."""
    program, prebuilt = workload.program, workload.is_prebuilt
    if lane.launcher or (lane.target and not workload.is_executable):
        return _elsewhere(workload, lane)
    if workload.is_executable:
        wanted = (lane.probe or lane.sanitizer != "plain") and _obstacle(None) is None
        leaks = lane.sanitizer == "asan" and sanitizers.can_find_leaks(())
        return ProbePlan(lane.sanitizer, "unknown", program, finds_leaks=leaks) if wanted else None
    native = lane.target_backend == "llvm-cpu"
    kernels: Kernels = "plain" if lane.sanitizer == "plain" else "probed"
    if not native:
        kernels = "none"
    elif prebuilt:
        kernels = _kernels_of(program, lane.sanitizer)
    dumps = _dumps(workload, lane)
    obstacle = _obstacle(compiler_of(lane) if native and not prebuilt else None)
    if lane.sanitizer == "plain":
        wanted = native and (lane.probe or lane.chaos) and obstacle is None
        return ProbePlan("plain", kernels, program, dumps=dumps) if wanted else None

    if lane.target_backend not in ("llvm-cpu", "vmvx"):
        raise CannotTest(
            f"The sanitizers do not reach {lane.target_backend} kernels", "Use a CPU driver."
        )
    if obstacle:
        raise obstacle
    own_runtime = lane.runtime is not None
    needs_asan = lane.sanitizer == "asan" and not own_runtime
    preload = sanitizers.asan_runtime() if needs_asan else ()
    links = kernels == "probed" and not prebuilt and sys.platform != "darwin"
    return ProbePlan(
        lane.sanitizer,
        kernels,
        program,
        own_runtime,
        preload,
        finds_leaks=lane.sanitizer == "asan" and sanitizers.can_find_leaks(preload),
        dumps=dumps,
        linker=releases.get().tool("iree-lld") if links else None,
    )


def _elsewhere(workload: Workload, lane: Lane) -> ProbePlan | None:
    """Of other machines, the probe reaches only the simulator. Kernels there are stock IREE's."""
    sanitizer, program = lane.sanitizer, workload.program
    library = inserted.libraries(lane).paths.get("probe")
    if library is None or (sanitizer == "plain" and not (lane.probe or lane.chaos)):
        return None
    if workload.is_executable:
        return ProbePlan(sanitizer, "unknown", program, library=library)
    kernels: Kernels = "plain" if sanitizer == "plain" else "stock"
    if lane.target_backend != "llvm-cpu":
        kernels, fits = "none", sanitizer != "plain"
    elif workload.is_prebuilt:
        fits = detect.flavour_of(program) == sanitizer
    else:
        fits = _obstacle(compiler_of(lane)) is None
    own_runtime, dumps = sanitizer != "plain", _dumps(workload, lane)
    planned = ProbePlan(sanitizer, kernels, program, own_runtime, dumps=dumps, library=library)
    return planned if fits else None


def _dumps(workload: Workload, lane: Lane) -> bool:
    own_dumps = any("mlir-print-ir" in flag for flag in lane.compile_flags)
    return lane.target_backend == "llvm-cpu" and not workload.is_prebuilt and not own_dumps


def _obstacle(compiler: Compiler | None) -> CannotTest | None:
    if platform.machine() not in _MACHINES:
        return CannotTest(
            f"The probe does not support {platform.machine()}", "Use an x86-64 or arm64 machine."
        )
    # The probe reads each library's own version. This spares an old compiler flags that it lacks.
    if compiler and not compiler.can(Ability.PROBED_LIBRARIES):
        return CannotTest(
            f"The probe knows versions 5 and 6 of IREE's library ABI, and IREE {compiler.name} "
            "has an older one",
            f"Use {Ability.PROBED_LIBRARIES.value} or later, or --sanitizer plain.",
        )
    locations.library("probe")
    return None


def _kernels_of(module: Path, sanitizer: Sanitizer) -> Kernels:
    flavour = detect.flavour_of(module)
    probed = flavour == "plain" and bool(binaries.find(module, _CALLBACKS))
    if probed and sanitizer != "plain":
        return "probed"
    if not probed and flavour == sanitizer:
        return "plain" if sanitizer == "plain" else "stock"
    built = "for the asan and tsan lanes" if probed else detect.describe(flavour)
    raise FlavourMismatch(
        f"The module {module} is built {built}, but the lane is {sanitizer}: code of two flavours "
        "crashes or goes unchecked in one process",
        f"Use --sanitizer {'asan' if probed else flavour}, or give the module's source.",
    )
