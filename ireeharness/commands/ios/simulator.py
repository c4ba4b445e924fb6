"""Picks or creates a simulator, boots it, and afterwards leaves things as they were."""

import re
import secrets
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ireeharness.apple.janitor import Janitor
from ireeharness.apple.platforms import Arch
from ireeharness.commands.ios import simctl
from ireeharness.commands.ios.simctl import Device, Installed, Runtime
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import child
from ireeharness.progress import activity

# A first boot migrates data, which has been seen to take five minutes on a hosted runner.
_BOOT_SECONDS = 900

# `bootstatus` exits with 0 after a failed boot too. The last status of a good one is 2**32 - 1.
_FAILED_BOOT = re.compile(r"Status=(?!4294967295\b)\d+, isTerminal=YES")


@dataclass(frozen=True)
class Simulator:
    handle: str
    """What simctl knows it by: its UDID or, if it is ours, a name that no other has."""
    description: str
    blueprint: tuple[str, str] | None = None
    """The device type and the runtime, if it is ours to create and delete."""
    was_booted: bool = False

    @property
    def launcher(self) -> tuple[str, ...]:
        return tuple(simctl.command("spawn", self.handle))

    def creation(self) -> list[str] | None:
        return simctl.command("create", self.handle, *self.blueprint) if self.blueprint else None

    def boot(self) -> list[str]:
        return simctl.command("bootstatus", self.handle, "-b")

    def cleanup(self) -> list[list[str]]:
        verbs = ([] if self.was_booted else ["shutdown"]) + (["delete"] if self.blueprint else [])
        return [simctl.command(verb, self.handle) for verb in verbs]


def choose(installed: Installed, arch: Arch, name: str | None, version: str | None) -> Simulator:
    """The one that is named, or else one that is booted, or else a new iPhone."""
    runtimes = _suitable(installed.runtimes, arch, version)
    devices = [(device, runtime) for device, runtime in installed.devices if runtime in runtimes]
    devices.sort(key=lambda pair: pair[0].state != "Booted")
    if name is not None:
        for device, runtime in devices:
            if name.casefold() in (device.udid.casefold(), device.name.casefold()):
                return _existing(device, runtime)
        known = ", ".join(dict.fromkeys(device.name for device, _ in devices)) or "none"
        raise UsageError(
            f"There is no iOS simulator {name!r} that fits (there are: {known})",
            "Name one of those, or leave out --simulator to have one created.",
        )
    for device, runtime in devices:
        # Another run's own simulator may be deleted at any moment.
        if device.state == "Booted" and not device.name.startswith("ireeharness-"):
            return _existing(device, runtime)
    for runtime in runtimes:
        for kind in runtime.supported_device_types:
            if kind.product_family == "iPhone":
                return new(kind.identifier, runtime.identifier, runtime.version)
    raise CannotTest(
        f"iOS {runtimes[0].version} offers no iPhone to simulate",
        "Create a simulator in Xcode, and name it with --simulator.",
    )


def new(device_type: str, runtime: str, version: str) -> Simulator:
    name = f"ireeharness-{secrets.token_hex(8)}"
    return Simulator(name, f"a new iPhone with iOS {version}", (device_type, runtime))


@contextmanager
def booted(simulator: Simulator, notes: list[str]) -> Iterator[None]:
    """If the simulator cannot be cleaned away afterwards, `notes` says so."""
    janitor = Janitor(simulator.cleanup())
    try:
        with activity(f"Booting {simulator.description}"):
            if creation := simulator.creation():
                _create(creation)
            _boot(simulator)
        yield
    finally:
        with activity("Putting the simulator away"):
            if not janitor.run(simctl.QUERY_SECONDS):
                notes.append(f"Cleaning up failed. Run `{shlex.join(simulator.cleanup()[-1])}`.")


def _suitable(runtimes: list[Runtime], arch: Arch, version: str | None) -> list[Runtime]:
    runnable = [runtime for runtime in runtimes if arch in runtime.supported_architectures]
    if not runnable:
        raise CannotTest(
            f"No iOS simulator runtime for {arch} is installed",
            "Run `xcodebuild -downloadPlatform iOS`.",
        )
    if version is None:
        return runnable
    if matching := [r for r in runnable if f"{r.version}.".startswith(f"{version}.")]:
        return matching
    raise CannotTest(
        f"iOS {version} is not installed for {arch}",
        f"Choose from {', '.join(runtime.version for runtime in runnable)}, or add it in Xcode.",
    )


def _existing(device: Device, runtime: Runtime) -> Simulator:
    description = f"{device.name} with iOS {runtime.version}"
    return Simulator(device.udid, description, was_booted=device.state in ("Booted", "Booting"))


def _create(argv: list[str]) -> None:
    with child.Child(argv) as creating:
        try:
            done = creating.wait(simctl.QUERY_SECONDS) is not None
        except KeyboardInterrupt:
            # The service would finish the device without us, too late for it to be deleted.
            creating.wait(simctl.QUERY_SECONDS)
            raise
        ended = creating.finish(None if done else "timeout")
    if ended.returncode:
        raise CannotTest(
            f"Cannot create a simulator: {simctl.failure(argv, ended)}",
            "Name an existing one with --simulator.",
        )


def _boot(simulator: Simulator) -> None:
    ended = child.run(simulator.boot(), timeout=_BOOT_SECONDS)
    if ended.returncode or _FAILED_BOOT.search(ended.output):
        raise CannotTest(
            f"Cannot boot {simulator.description}: {simctl.failure(simulator.boot(), ended)}",
            "Try another with --simulator or --ios-version.",
        )
