"""Finds the files that ship with the package, from an installation or from a checkout.

In a checkout the source folder shadows the installed package, which alone holds what CMake built.
"""

import os
import sys
from pathlib import Path

from ireeharness.errors import CannotTest

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent if (PACKAGE.parent / "native" / "sentinel").is_dir() else None


def installed_copies() -> list[str]:
    """The other `ireeharness` folders on `sys.path` that hold built files."""
    folders = (Path(entry or ".").resolve() / "ireeharness" for entry in sys.path)
    return [str(f) for f in folders if f != PACKAGE and (f / "lib").is_dir()]


def with_home(path: str | Path) -> Path:
    """Expands `~`. As in a shell, and unlike in pathlib, `~name` stays if nobody has that name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def sources() -> Path:
    """The folder that holds `CMakeLists.txt`, `native/` and `toolchains/`."""
    return CHECKOUT or PACKAGE / "sources"


def library(name: str) -> Path:
    """The plain build of one of our shared libraries, such as `sentinel`."""
    return built(f"libireeharness_{name}{'.dylib' if sys.platform == 'darwin' else '.so'}")


def built(file: str) -> Path:
    for folder in (str(PACKAGE), *installed_copies()):
        if (path := Path(folder, "lib", file)).is_file():
            return path
    raise CannotTest(
        f"The native file {file} has not been built for {sys.executable}",
        "Run `python -m pip install .` in the checkout.",
    )
