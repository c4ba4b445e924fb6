"""The named targets, and what iree-compile needs for each."""

import platform as host
import shlex
import sys
from dataclasses import dataclass

from ireeharness.apple import xcode
from ireeharness.apple.platforms import IOS, MACOS, SIMULATOR, Platform
from ireeharness.errors import UsageError
from ireeharness.host import releases
from ireeharness.host.python import module_command
from ireeharness.results import Lane, Sanitizer
from ireeharness.toolchain.flags import for_kernels


@dataclass(frozen=True)
class Target:
    triple: str
    """With the system's version, without which an object does not record its platform."""
    cpu: str
    """The oldest that the target runs on. Rosetta has nothing beyond x86-64-v2 before macOS 15."""
    platform: Platform | None = None


TARGETS = {
    "macos-arm64": Target(f"arm64-apple-macos{MACOS.oldest}", "apple-m1", MACOS),
    "macos-x86_64": Target(f"x86_64-apple-macos{MACOS.oldest}", "x86-64-v2", MACOS),
    "ios-simulator-arm64": Target(
        f"arm64-apple-ios{SIMULATOR.oldest}-simulator", "apple-m1", SIMULATOR
    ),
    "ios-simulator-x86_64": Target(
        f"x86_64-apple-ios{SIMULATOR.oldest}-simulator", "x86-64-v2", SIMULATOR
    ),
    "ios-arm64": Target(f"arm64-apple-ios{IOS.oldest}", "apple-a7", IOS),
    "linux-arm64": Target("aarch64-unknown-linux-gnu", "generic"),
}

SYSTEM_LINKER_VARIABLE = "IREE_LLVM_SYSTEM_LINKER_PATH"
"""iree-compile hands its value to a shell as it stands. Every release reads it."""

# With these the objects have neither of the faults that `asan.mend` is there for.
_APPLE_ASAN = (
    "--asan-guard-against-version-mismatch=false",
    "--asan-instrumentation-with-call-threshold=0",
    "--asan-stack=false",
)

_DEVICE_NOTE = (
    "A physical device runs no code that is outside the app's signature, so it cannot load these "
    "kernels from the module. Use vmvx, or have iree-compile itself make a static library."
)
_STACK_NOTE = "ASan checks the kernels' stack arrays only with --compile-flag=--asan-stack=true."
_WIDTH_NOTE = "TSan does not see the kernels' accesses that are wider than 16 bytes."


def host_target() -> str | None:
    """This machine's target if it is a Mac."""
    return f"macos-{host.machine()}" if sys.platform == "darwin" else None


def is_on_darwin(lane: Lane) -> bool:
    if lane.target in TARGETS:
        return TARGETS[lane.target].platform is not None
    return host_target() is not None


def compile_settings(
    target: str, sanitizer: Sanitizer, *, probed: bool = False, is_host: bool = False
) -> tuple[list[str], dict[str, str], list[str]]:
    """The flags and the environment for iree-compile's llvm-cpu backend, and notes for the user.

    `probed` kernels are instrumented by the probe's flags, and call no sanitizer's runtime. If the
    target `is_host`, it names no CPU, and for plain kernels no triple either: IREE's default is it.
    """
    if target not in TARGETS:
        raise UsageError(f"{target!r} is not a target", f"Choose from {', '.join(TARGETS)}.")
    chosen = TARGETS[target]
    embedded = sanitizer == "plain"  # as an ELF, unless a flag says otherwise
    sanitizer = "plain" if probed else sanitizer
    flags = [] if is_host and embedded else [f"--iree-llvmcpu-target-triple={chosen.triple}"]
    if not is_host:
        flags.append(f"--iree-llvmcpu-target-cpu={chosen.cpu}")
    flags += for_kernels(sanitizer)
    notes = [_DEVICE_NOTE] if chosen.platform is IOS else []
    if sanitizer == "tsan":
        notes.append(_WIDTH_NOTE)
    if chosen.platform is None:
        return flags, {} if embedded else _linker(_elf_linker()), notes

    if sanitizer == "asan":
        flags += _APPLE_ASAN
        notes.append(_STACK_NOTE)
    choices = xcode.Choices.from_environment()
    if not embedded:
        toolchain = xcode.find(chosen.platform, sanitizer, choices)
        choices, notes = toolchain.choices, [*notes, *toolchain.notes]
    env = _linker(module_command("ireeharness.apple.ld")) | choices.environment()
    return flags, env | {xcode.variable("platform"): chosen.platform.name}, notes


def _elf_linker() -> list[str]:
    """The host's own `ld` knows no other architecture."""
    return [str(releases.get().tool("iree-lld")), "-flavor", "gnu"]


def _linker(command: list[str]) -> dict[str, str]:
    return {SYSTEM_LINKER_VARIABLE: shlex.join(command)}
