"""Reads a binary's flavour from its symbols. Its name is never evidence."""

from collections.abc import Mapping
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.results import SANITIZERS, Sanitizer
from ireeharness.toolchain import binaries
from ireeharness.toolchain.flags import WHY_EXCLUSIVE

# Every instrumented object calls its sanitizer's initializer from a constructor.
_MARKERS = {
    "__asan_init": "asan",
    "__tsan_init": "tsan",
    "__tsan_func_entry": "tsan",
    "__msan_init": "msan",
    "__hwasan_init": "hwasan",
}


def flavour_of(path: Path) -> Sanitizer:
    """The sanitizer of an ELF or Mach-O file, a static library, or the kernels of a vmfb."""
    try:
        if not binaries.is_binary(path):
            raise UsageError(
                f"{path} is not an ELF or Mach-O file, a static library or a vmfb",
                "Name the binary itself, not a script that starts it.",
            )
        found = {_MARKERS[name] for name in binaries.find(path, _MARKERS.keys())}
    except OSError as error:
        name = error.filename or path
        raise UsageError(f"Cannot read {name}: {error.strerror}", "Check the path.") from error
    except binaries.Malformed as error:
        raise UsageError(f"{path} is cut short or damaged", "Build it again.") from error
    if len(found) > 1:
        raise UsageError(
            f"{path} mixes {' and '.join(sorted(found))}, but {WHY_EXCLUSIVE}",
            "Build it again in an empty folder, with one sanitizer.",
        )
    name = found.pop() if found else "plain"
    for sanitizer in SANITIZERS:
        if sanitizer == name:
            return sanitizer
    raise UsageError(
        f"{path} is built with {name}, which is not supported",
        "Build it plain, with ASan or with TSan.",
    )


def require(sanitizer: Sanitizer, parts: Mapping[str, Path]) -> None:
    """Refuses a part, such as `{"module": path}`, that is not of the lane's flavour."""
    for role, path in parts.items():
        if (actual := flavour_of(path)) != sanitizer:
            raise mismatch(role, path, actual, sanitizer)


def mismatch(role: str, path: Path, actual: Sanitizer, wanted: Sanitizer) -> UsageError:
    return UsageError(
        f"The {role} {path} is built {describe(actual)}, but the lane is {wanted}: "
        "code of two flavours crashes or goes unchecked in one process",
        f"Use --sanitizer {actual}, or give a {role} that is built {describe(wanted)}.",
    )


def describe(sanitizer: Sanitizer) -> str:
    return "without a sanitizer" if sanitizer == "plain" else f"with {sanitizer}"
