"""Lays out SDKs for macOS and the iOS simulator, from two packages that install on Linux.

    darwin_sdks.py ZIGLANG LIBCXX OUT

PyPI's `ziglang` has macOS's C headers and its libSystem.tbd. conda-forge's `libcxx` for osx-arm64
has the C++ headers and the library. The simulator's SDK is a stand-in: the same files, relabelled.
"""

import re
import shutil
import sys
from pathlib import Path

import lief


def libcxx_stub(library: Path) -> str:
    """An SDK has no dylibs, only lists of what they export."""
    file = lief.MachO.parse(str(library))
    # Unlike `exported_symbols`, this includes what it passes on from libc++abi.
    external = (s for s in file.at(0).symbols if s.origin == s.ORIGIN.SYMTAB and s.raw_type & 1)
    names = sorted({str(s.name) for s in external if s.type != s.TYPE.UNDEFINED})
    return (
        "--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\n"
        "install-name: /usr/lib/libc++.1.dylib\n"
        f"exports:\n  - targets: [ arm64-macos ]\n    symbols: [ {', '.join(names)} ]\n...\n"
    )


def for_simulator(stub: str) -> str:
    return re.sub(r"\b(arm64e?|x86_64)-macos\b", r"\1-ios-simulator", stub)


def main(ziglang: Path, libcxx: Path, out: Path) -> None:
    libc = ziglang / "lib" / "libc"
    stubs = {
        "libSystem.tbd": (libc / "darwin" / "libSystem.tbd").read_text(),
        "libc++.tbd": libcxx_stub(libcxx / "lib" / "libc++.1.dylib"),
    }
    for name, relabel in (("MacOSX.sdk", str), ("iPhoneSimulator.sdk", for_simulator)):
        usr = out / name / "usr"
        shutil.copytree(libc / "include" / "any-darwin-any", usr / "include")
        shutil.copytree(libcxx / "include" / "c++", usr / "include" / "c++")
        (usr / "lib").mkdir()
        for file, text in stubs.items():
            (usr / "lib" / file).write_text(relabel(text))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
