"""Links IREE's kernels into a dylib that Apple's loader accepts."""

import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ireeharness.apple import asan, inspection, macho, xcode
from ireeharness.apple.command import Command
from ireeharness.apple.macho import Image
from ireeharness.apple.platforms import PLATFORMS, Destination, Platform
from ireeharness.errors import HarnessError, UsageError
from ireeharness.host import child
from ireeharness.results import SANITIZERS, Sanitizer

# Stands in for an SDK's. It only tells the linker which library to name in the load command.
_LIBSYSTEM_STUB = """\
--- !tapi-tbd
tbd-version: 4
targets: [ {target} ]
install-name: {name}
exports:
  - targets: [ {target} ]
    symbols: [ dyld_stub_binder ]
...
"""


class LinkFailed(HarnessError):
    """The linker failed, or what it made is wrong."""


def link(command: Command, choices: xcode.Choices, platform: Platform | None = None) -> list[str]:
    """Writes the output only if it passes inspection. Returns notes for the user."""
    objects = [macho.read(path) for path in command.objects]
    to = _destination(objects, platform)
    toolchain = xcode.find(to.platform, _sanitizer_of(objects), choices)
    runtime = macho.read(toolchain.runtime, to.arch) if toolchain.runtime else None
    with tempfile.TemporaryDirectory(prefix="ireeharness-ld-") as temporary:
        folder = Path(temporary)
        objects = asan.mend(objects, to, runtime, folder)
        dylib = folder / command.output.name
        argv = toolchain.linker_command() + _arguments(objects, to, toolchain, dylib)
        argv += command.rest
        ended = child.run(argv)
        if ended.returncode or not (linked := macho.slices(dylib)):
            how = child.describe_exit(ended.returncode) if ended.returncode else "no Mach-O file"
            said = f":\n{ended.output.strip()}" if ended.output.strip() else ", and said nothing"
            raise LinkFailed(
                f"{argv[0]} ended with {how}{said}\n\nIts command was: {shlex.join(argv)}"
            )
        if found := inspection.problems(linked[0], objects, to, runtime):
            raise LinkFailed(
                f"{argv[0]} linked the kernels, but the dylib is wrong: {'; '.join(found)}",
                "Check any linker options that were added, or choose another with --linker.",
            )
        shutil.copyfile(dylib, command.output)
    return [*toolchain.notes, *ended.output.splitlines()]


def _destination(objects: Sequence[Image], platform: Platform | None) -> Destination:
    recorded = next((image for image in objects if image.platform), None)
    platform = platform or (recorded.platform if recorded else None)
    if platform is None:
        raise UsageError(
            f"{objects[0].path} does not say that it is for one of {', '.join(PLATFORMS)}",
            "Put a version in the triple, as in arm64-apple-ios15.0-simulator, or pass --platform.",
        )
    for image in objects:
        if image.arch != objects[0].arch or image.platform not in (None, platform):
            raise UsageError(
                f"{image.path} is for {(image.platform or platform).name} on {image.arch}, not "
                f"{platform.name} on {objects[0].arch}",
                "Compile every object for the same triple.",
            )
    oldest = recorded.oldest if recorded else None
    return Destination(objects[0].arch, platform, oldest or platform.oldest)


def _sanitizer_of(objects: Sequence[Image]) -> Sanitizer:
    imported = {name for image in objects for name in image.undefined}
    found = [s for s in SANITIZERS if any(name.startswith(f"___{s}_") for name in imported)]
    if len(found) > 1:
        raise UsageError(
            "The objects use both ASan and TSan, which cannot share a process",
            "Compile them all with one sanitizer.",
        )
    return found[0] if found else "plain"


def _arguments(
    objects: Sequence[Image], to: Destination, toolchain: xcode.Toolchain, dylib: Path
) -> list[str]:
    arch, platform, oldest = to.arch, to.platform, to.oldest
    argv = ["-dylib", "-arch", arch, "-o", str(dylib), "-install_name", f"@rpath/{dylib.name}"]
    argv += ["-platform_version", platform.name, oldest, toolchain.sdk_version() or oldest]
    argv += ["-adhoc_codesign", *(str(image.path) for image in objects)]

    imports = (
        set().union(*(o.undefined for o in objects)).difference(*(o.exported for o in objects))
    )
    from_sanitizer = {name for name in imports if name.startswith(inspection.SANITIZER_PREFIXES)}
    for_the_loader = imports & inspection.PROBE_CALLBACKS
    if toolchain.runtime:  # before libSystem, as clang has it
        argv += [str(toolchain.runtime), "-rpath", "@executable_path"]
        argv += ["-rpath", str(toolchain.runtime.parent)]
    else:
        for_the_loader |= from_sanitizer
    if toolchain.sdk:
        argv += ["-syslibroot", str(toolchain.sdk), "-lSystem"]
    else:
        stub = dylib.with_name("libSystem.tbd")
        target = f"{arch}-{platform.name}"
        stub.write_text(_LIBSYSTEM_STUB.format(target=target, name=inspection.LIBSYSTEM))
        argv += ["-Z", str(stub)]
        for_the_loader |= imports - from_sanitizer
    return argv + [word for name in sorted(for_the_loader) for word in ("-U", name)]
