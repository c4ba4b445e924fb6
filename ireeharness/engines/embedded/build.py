"""Builds our extension and our runner against the user's runtime, in that runtime's flavour."""

import functools
import importlib.metadata
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from ireeharness.engines.embedded.runtimes import UserRuntime
from ireeharness.errors import CannotTest, UsageError
from ireeharness.toolchain import build
from ireeharness.toolchain.build import Flavour
from ireeharness.toolchain.cmake import BuildFailed

# What the tools' complaints come down to, tried in order.
_ADVICE = {
    "Could NOT find Python": "Install Python's headers (`apt install python3-dev`).",
    "-fPIC": "The runtime must be position-independent code to load into Python.",
    "wrong format": "It is for another machine: give --target, and CMAKE_TOOLCHAIN_FILE.",
    "incompatible": "It is for another machine: give --target, and CMAKE_TOOLCHAIN_FILE.",
    "san_": "Set CC and CXX to the compiler that built the runtime.",
    "iree/": "Install the runtime's headers and its tooling libraries too.",
}
_OTHER_ADVICE = "Its C API may be one that this version of ireeharness does not know."


@dataclass(frozen=True)
class Embedded:
    """Each product is built, or found in the cache, when it is first asked for."""

    runtime: UserRuntime
    flavour: Flavour | None
    """`None` when cross-compiling."""
    toolchain_file: Path | None

    @functools.cached_property
    def runner(self) -> Path:
        return self._build("runner", "ireeharness_runner", "ireeharness-runner", {}, None)

    @functools.cached_property
    def extension(self) -> Path:
        if self.toolchain_file:
            raise CannotTest("A runtime for another machine cannot be loaded into this Python")
        import nanobind

        definitions = {
            "IREEHARNESS_EXTENSION": "ON",
            "Python_EXECUTABLE": str(Path(sys.executable).resolve()),
            "nanobind_DIR": nanobind.cmake_dir(),
        }
        file = f"_embedded{sysconfig.get_config_var('EXT_SUFFIX')}"
        versions = (sys.version, importlib.metadata.version("nanobind"))
        return self._build("embedded", "_embedded", file, definitions, versions)

    @property
    def preload(self) -> list[Path]:
        """What Python must load, before any other library, to be able to import the extension."""
        return self.flavour.preload if self.flavour else []

    @property
    def environment(self) -> dict[str, str]:
        """For the Python that imports the extension; a sanitizer lane's own options replace it."""
        # CPython frees little at exit, which LeakSanitizer would take for leaks.
        return {"ASAN_OPTIONS": "detect_leaks=0"} if self.runtime.sanitizer == "asan" else {}

    def _build(
        self, component: str, target: str, file: str, definitions: dict[str, str], versions: object
    ) -> Path:
        runtime = self.runtime
        # The libraries run to hundreds of megabytes, too many to hash on every run.
        stamps = [(s.st_size, s.st_mtime_ns) for s in map(Path.stat, runtime.libraries)]
        # Most of the time goes into IREE's headers, which a unity build reads only once.
        common = {"IREERuntime_DIR": str(runtime.cmake_dir), "CMAKE_UNITY_BUILD": "ON"}
        try:
            return build.product(
                component,
                target,
                file,
                runtime.sanitizer,
                self.flavour.compiler if self.flavour else None,
                platform=self.toolchain_file,
                definitions=common | definitions,
                depends_on=(stamps, versions),
            )
        except BuildFailed as error:
            advice = next((a for sign, a in _ADVICE.items() if sign in str(error)), _OTHER_ADVICE)
            if runtime.tool:
                advice += f" `--runtime {runtime.tool}` needs no build."
            raise CannotTest(
                f"Cannot build {file} against the runtime at {runtime.path}:\n{error}", advice
            ) from error


def prepare(runtime: UserRuntime, *, toolchain_file: Path | None = None) -> Embedded:
    """`toolchain_file` is CMake's, for the runtime's platform if that is not this machine."""
    if runtime.cmake_dir is None:
        raise CannotTest(
            f"The runtime at {runtime.path} has no libraries to embed",
            "Give --runtime its installed prefix or its build tree.",
        )
    if toolchain_file is None:
        return Embedded(runtime, build.flavour(runtime.sanitizer), None)
    if not toolchain_file.is_file():
        raise UsageError(f"There is no toolchain file {toolchain_file}", "Check the path.")
    return Embedded(runtime, None, toolchain_file.absolute())
