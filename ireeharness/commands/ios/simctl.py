"""Runs `xcrun simctl`, and reads its list of simulators."""

import json
import shlex
from dataclasses import dataclass

import msgspec

from ireeharness.apple import xcode
from ireeharness.errors import CannotTest
from ireeharness.host import child

# The first call after a restart waits for CoreSimulator to mount its runtimes, for up to a minute.
QUERY_SECONDS = 180

_IOS = "com.apple.CoreSimulator.SimRuntime.iOS-"
_GET_XCODE = (
    "Run this on a Mac with Xcode, selected with `sudo xcode-select -s /Applications/Xcode.app`. "
    "--dry-run shows the commands anywhere."
)


class DeviceType(msgspec.Struct, rename="camel"):
    identifier: str
    product_family: str = ""


class Runtime(msgspec.Struct, rename="camel"):
    """One installed version of iOS."""

    identifier: str
    version: str
    is_available: bool = False
    supported_architectures: tuple[str, ...] = ("arm64", "x86_64")
    supported_device_types: list[DeviceType] = []


class Device(msgspec.Struct, rename="camel"):
    udid: str
    name: str
    state: str
    is_available: bool = False


class _Listing(msgspec.Struct):
    runtimes: list[Runtime]
    devices: dict[str, list[Device]]


@dataclass(frozen=True)
class Installed:
    """What can be used, the newest iOS first."""

    runtimes: list[Runtime]
    devices: list[tuple[Device, Runtime]]


def command(*arguments: str) -> list[str]:
    return [xcode.xcrun() or "xcrun", "simctl", *arguments]


def require_xcrun() -> None:
    if xcode.xcrun() is None:
        raise CannotTest("The iOS simulator needs Xcode, and there is no xcrun here", _GET_XCODE)


def installed() -> Installed:
    require_xcrun()
    argv = command("list", "-j")
    ended = child.run(argv, timeout=QUERY_SECONDS)
    if ended.returncode:
        raise CannotTest(f"The iOS simulator needs Xcode, and {failure(argv, ended)}", _GET_XCODE)
    return parse(ended.output)


def parse(output: str) -> Installed:
    """Warnings may stand before and after the JSON."""
    try:
        document, _ = json.JSONDecoder().raw_decode(output, f"\n{output}".index("\n{"))
        listing = msgspec.convert(document, _Listing)
    except ValueError as error:
        raise CannotTest(
            f"Cannot read what `xcrun simctl list -j` printed ({error})", "Use Xcode 14 or later."
        ) from error
    runtimes = [r for r in listing.runtimes if r.is_available and r.identifier.startswith(_IOS)]
    runtimes.sort(key=_version, reverse=True)
    # Two builds of one version share an identifier, and their devices.
    distinct = {runtime.identifier: runtime for runtime in reversed(runtimes)}
    devices = [
        (device, runtime)
        for runtime in runtimes
        for device in listing.devices.get(runtime.identifier, [])
        if device.is_available and distinct[runtime.identifier] is runtime
    ]
    return Installed(runtimes, devices)


def failure(argv: list[str], ended: child.Ended) -> str:
    how = "did not finish" if ended.stopped else "failed"
    last_lines = " ".join(" ".join(ended.output.strip().splitlines()[-4:]).split())
    return f"`{shlex.join(['xcrun', *argv[1:]])}` {how}: {last_lines or 'it printed nothing'}"


def _version(runtime: Runtime) -> list[int]:
    return [int(part) for part in runtime.version.split(".") if part.isdecimal()]
