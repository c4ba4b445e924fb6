"""Finds what is wrong with a dylib that a linker has accepted."""

from collections.abc import Iterable, Iterator, Sequence

from ireeharness.apple.asan import VERSION_CHECK
from ireeharness.apple.macho import Image
from ireeharness.apple.platforms import Destination

LIBSYSTEM = "/usr/lib/libSystem.B.dylib"
SANITIZER_PREFIXES = ("___asan_", "___tsan_")

PROBE_CALLBACKS = frozenset(
    [f"_ireeharness_{kind}{size}" for kind in ("load", "store") for size in (1, 2, 4, 8, 16, "N")]
    + [f"_ireeharness_{name}" for name in ("memcpy", "memmove", "memset")]
)
"""What native/probe/callbacks.cc exports. The loader finds them in the probe that is inserted."""

_PROBE_PREFIX = "_ireeharness_"
_ENTRY_POINT = "_iree_hal_executable_library_query"


def problems(
    dylib: Image, objects: Sequence[Image], to: Destination, runtime: Image | None
) -> list[str]:
    """Each reason why `dylib`, linked from `objects`, would not load or would run wrongly."""
    return [
        *_header(dylib, to),
        *_symbols(dylib, objects),
        *_sanitizer(dylib, runtime),
        *_probe(dylib),
    ]


def _header(dylib: Image, to: Destination) -> Iterator[str]:
    if dylib.kind != "DYLIB":
        yield f"it is of type {dylib.kind}, not a dylib"
    if dylib.arch != to.arch:
        yield f"it is for {dylib.arch}, not {to.arch}"
    if dylib.platform != to.platform:
        found = dylib.platform.name if dylib.platform else "no known platform"
        yield f"it is marked for {found}, not {to.platform.name}"
    if not dylib.signed:
        yield "it has no code signature"
    if not dylib.two_level:
        yield "it has a flat namespace, so its symbols may come from any library"
    if LIBSYSTEM not in dylib.libraries:
        yield "it does not load libSystem, which the loader insists on"


def _symbols(dylib: Image, objects: Sequence[Image]) -> Iterator[str]:
    if any(_ENTRY_POINT in o.exported for o in objects) and _ENTRY_POINT not in dylib.exported:
        yield f"it does not export {_ENTRY_POINT}"
    direct = {name for image in objects for name in image.used_directly} & dylib.undefined
    if direct:
        yield (
            f"its code expects {_listed(direct)} in its own image, and would read the Mach-O "
            "header instead"
        )
    used = {name for image in objects for name in image.used} & dylib.undefined
    if unbound := used - direct - dylib.bindings.keys():
        yield f"the loader is never told to bind {_listed(unbound)}"


def _sanitizer(dylib: Image, runtime: Image | None) -> Iterator[str]:
    bound = {n: to for n, to in dylib.bindings.items() if n.startswith(SANITIZER_PREFIXES)}
    if runtime is None:
        if checks := [name for name in bound if name.startswith(VERSION_CHECK)]:
            yield f"it imports {_listed(checks)}, which Apple's ASan runtime lacks"
        return
    if astray := [name for name, library in bound.items() if library != runtime.install_name]:
        yield f"it does not take {_listed(astray)} from {runtime.path.name}"
    elif absent := bound.keys() - runtime.exported:
        yield f"it imports {_listed(absent)}, which {runtime.path.name} lacks"
    relative = (runtime.install_name or "").startswith("@rpath/")
    if relative and str(runtime.path.parent) not in dylib.rpaths:
        yield f"no rpath leads to {runtime.path.name}"


def _probe(dylib: Image) -> Iterator[str]:
    bound = {name: to for name, to in dylib.bindings.items() if name.startswith(_PROBE_PREFIX)}
    if absent := bound.keys() - PROBE_CALLBACKS:
        yield f"it imports {_listed(absent)}, which the probe lacks"
    if astray := [name for name, library in bound.items() if library]:
        yield f"it takes {_listed(astray)} from {bound[min(astray)]}, not from the inserted probe"
    # One module serves both lanes, and the tsan lane's process has no sanitizer's runtime.
    needed = [name for name in dylib.bindings if name.startswith(SANITIZER_PREFIXES)]
    if bound and needed:
        yield f"it calls the probe, but also needs a sanitizer's runtime for {_listed(needed)}"


def _listed(names: Iterable[str]) -> str:
    first, *more = sorted(names)
    return f"{first} and {len(more)} more" if more else first
