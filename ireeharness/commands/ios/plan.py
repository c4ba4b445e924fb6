"""Works out which lanes run in the simulator, and checks that the runtimes are built for it."""

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ireeharness.apple.platforms import SIMULATOR, Arch
from ireeharness.engines.embedded import runtimes as user_runtimes
from ireeharness.engines.kinds import WHEEL
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import CPU_DRIVERS, SANITIZERS, Lane, Sanitizer
from ireeharness.workload import Workload

_TARGETS: dict[str, Arch] = {"ios-simulator-arm64": "arm64", "ios-simulator-x86_64": "x86_64"}


@dataclass(frozen=True, kw_only=True)
class SimulatorOptions:
    """What to run in the simulator, and in which."""

    runtimes: Mapping[Sanitizer, str] = field(default_factory=dict)
    """The user's IREE runtimes for the simulator, by flavour."""
    drivers: Sequence[str] = ()
    """The three CPU drivers if empty."""
    sanitizers: Sequence[Sanitizer] = ()
    """The flavours of `runtimes` if empty."""
    simulator: str | None = None
    """A name or a UDID. By default a booted one, or else a new one."""
    ios_version: str | None = None


@dataclass(frozen=True)
class Plan:
    base: Lane
    """With its target, and still without a launcher."""
    arch: Arch
    drivers: Sequence[str]
    sanitizers: Sequence[Sanitizer]
    runtimes: Mapping[Sanitizer, str]
    simulator: str | None
    ios_version: str | None

    def lanes(self) -> list[Lane]:
        return [
            self.base.replace(driver=d, sanitizer=s, runtime=self.runtimes.get(s))
            for d in self.drivers
            for s in self.sanitizers
        ]


def make(workload: Workload, lane: Lane, options: SimulatorOptions) -> Plan:
    if lane.launcher or lane.engine == WHEEL.name:
        raise UsageError(
            f"`ios` cannot take {'--launcher' if lane.launcher else '--engine wheel'}",
            "Leave it out, or use `run`.",
        )
    if lane.target not in (None, *_TARGETS):
        raise UsageError(
            f"{lane.target} is not a simulator's target", f"Choose from {', '.join(_TARGETS)}."
        )
    if unknown := [driver for driver in options.drivers if driver not in (*CPU_DRIVERS, "metal")]:
        raise UsageError(
            f"The simulator has no driver {unknown[0]!r}", f"Choose from {', '.join(CPU_DRIVERS)}."
        )
    own_program = workload.is_executable
    tools = [user_runtimes.inspect(path).tool for path in options.runtimes.values()]
    arch = _arch([workload.program] if own_program else [t for t in tools if t], lane.target)
    base = lane.replace(target=f"ios-simulator-{arch}")
    where = (options.simulator, options.ios_version)
    if own_program:
        return Plan(base, arch, [base.driver], options.sanitizers[:1] or ["plain"], {}, *where)
    drivers = options.drivers or CPU_DRIVERS
    return Plan(base, arch, drivers, _sanitizers(options), options.runtimes, *where)


def for_triage(options: SimulatorOptions) -> SimulatorOptions:
    """Only the lane in which the fault was seen. The other runtimes serve its experiments."""
    if len(options.drivers) > 1 or len(options.sanitizers) > 1:
        raise UsageError(
            "--triage starts from one lane",
            "Give the --driver and --sanitizer that show the fault.",
        )
    drivers = options.drivers or [Lane().driver]
    return replace(options, drivers=drivers, sanitizers=_sanitizers(options)[:1])


def require_runtimes(workload: Workload, plan: Plan) -> None:
    missing = [sanitizer for sanitizer in plan.sanitizers if sanitizer not in plan.runtimes]
    if missing and not workload.is_executable:
        raise CannotTest(
            f"The simulator needs your own {missing[0]} IREE runtime, as no wheel has one for iOS",
            "Give --runtime its build tree, its installed prefix or its iree-run-module.app.",
        )


def _sanitizers(options: SimulatorOptions) -> Sequence[Sanitizer]:
    flavours = [sanitizer for sanitizer in SANITIZERS if sanitizer in options.runtimes]
    return options.sanitizers or flavours or ["plain"]


def _arch(programs: Sequence[Path], target: str | None) -> Arch:
    """The target's, or else this Mac's, or else the one that the programs have."""
    from ireeharness.apple import macho

    intel = sys.platform == "darwin" and platform.machine() == "x86_64"
    candidates: list[Arch] = ["x86_64"] if intel else ["arm64", "x86_64"]
    candidates = [_TARGETS[target]] if target else candidates
    for program in programs:
        if not (images := macho.slices(program)):
            continue  # simctl says whether it can run it
        fitting = [image.arch for image in images if image.platform is SIMULATOR]
        if not set(candidates) & set(fitting):
            found = (
                f"{i.platform.name if i.platform else 'another platform'} on {i.arch}"
                for i in images
            )
            raise UsageError(
                f"{program} is built for {' and '.join(found)}, not for the iOS simulator on "
                f"{candidates[0]}",
                "Give one that was built with the iphonesimulator SDK for this Mac.",
            )
        candidates = [arch for arch in candidates if arch in fitting]
    return candidates[0]
