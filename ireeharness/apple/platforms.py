"""What Apple's tools call each platform."""

from dataclasses import dataclass
from typing import Literal

from ireeharness.errors import UsageError
from ireeharness.results import Sanitizer

Arch = Literal["arm64", "x86_64"]


@dataclass(frozen=True)
class Platform:
    name: str
    """As for the linker's `-platform_version`."""
    sdk: str
    """As for `xcrun --sdk`."""
    runtime_tag: str
    number: int
    """In the load command `LC_BUILD_VERSION`."""
    oldest: str
    """The version of the system that we compile for."""

    def runtime_name(self, sanitizer: Sanitizer) -> str:
        return f"libclang_rt.{sanitizer}_{self.runtime_tag}_dynamic.dylib"

    def require(self, sanitizer: Sanitizer) -> None:
        if self is IOS and sanitizer == "tsan":
            raise UsageError(
                "TSan cannot run on a physical iOS device: Apple ships its runtime for macOS and "
                "the simulators only",
                "Compile for ios-simulator-arm64 or macos-arm64, which run the same instructions.",
            )


@dataclass(frozen=True)
class Destination:
    """What a dylib is linked for."""

    arch: Arch
    platform: Platform
    oldest: str


MACOS = Platform("macos", "macosx", "osx", 1, "13.0")
IOS = Platform("ios", "iphoneos", "ios", 2, "15.0")
SIMULATOR = Platform("ios-simulator", "iphonesimulator", "iossim", 7, "15.0")

PLATFORMS = {platform.name: platform for platform in (MACOS, IOS, SIMULATOR)}
