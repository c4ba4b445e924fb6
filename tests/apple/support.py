"""Real objects from iree-compile, the linkers to try, and stand-ins for the files in Xcode."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import lief
import pytest

from ireeharness.apple.targets import TARGETS
from ireeharness.host import releases
from ireeharness.host.python import module_command

WRAPPER = module_command("ireeharness.apple.ld")
LLD = [str(releases.get().tool("iree-lld")), "-flavor", "darwin"]
ENTRY_POINT = "_iree_hal_executable_library_query"
LIBSYSTEM = "/usr/lib/libSystem.B.dylib"
GRID = [
    (f"{platform}-{arch}", sanitizer)
    for platform in ("macos", "ios-simulator")
    for arch in ("arm64", "x86_64")
    for sanitizer in ("asan", "tsan")
]

# The remainder is a call into libSystem.
PROGRAM = """
func.func @main(%a: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<8xf32> {
  %0 = arith.remf %a, %b : tensor<8xf32>
  return %0 : tensor<8xf32>
}
"""


def from_environment(variable):
    if not (path := os.environ.get(variable)):
        pytest.skip(f"{variable} is not set")
    return Path(path)


def on_path(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def execute(*argv, env=None, **options):
    words = [str(word) for word in argv]
    ours = {name: value for name, value in os.environ.items() if "IREEHARNESS_LD" not in name}
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(words, env=ours | (env or {}), **options)


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def compile_with(linker, program, triple, sanitizer, output, *flags, **options):
    """Stock iree-compile, with no flags but those that a user would think of."""
    sanitize = {"asan": ["address"], "tsan": ["thread"], "plain": []}[sanitizer]
    return execute(
        releases.get().tool("iree-compile"),
        program,
        f"-o={output}",
        "--iree-hal-target-backends=llvm-cpu",
        f"--iree-llvmcpu-target-triple={triple}",
        "--iree-llvmcpu-target-cpu=generic",
        "--iree-llvmcpu-link-embedded=false",
        *(f"--iree-llvmcpu-sanitize={name}" for name in sanitize),
        f"--iree-llvmcpu-system-linker-path={shlex.join(map(str, linker))}",
        *flags,
        **options,
    )


@dataclass
class Captured:
    """One call of the linker by iree-compile."""

    object: Path
    options: list[str]
    arch: str
    platform: str

    def command_line(self, output):
        return ["-o", output, *self.options, self.object]


def capture(folder, program, target, sanitizer, *flags, then=("false",)):
    """Keeps the object and the command line on their way to the linker `then`."""
    folder.mkdir(parents=True, exist_ok=True)
    recorder = script(
        folder / "recorder",
        'printf "%s\\n" "$@" > arguments; for last; do :; done; cp "$last" kernels.o\n'
        f'exec {shlex.join(then)} "$@"',
    )
    triple = TARGETS[target].triple if target in TARGETS else target
    done = compile_with([recorder], program, triple, sanitizer, "module.vmfb", *flags, cwd=folder)
    assert (folder / "kernels.o").exists(), done.stdout
    platform, _, arch = target.rpartition("-")
    options = (folder / "arguments").read_text().splitlines()[2:-1]
    return Captured(folder / "kernels.o", options, arch, platform), done


def make_sdk(
    folder, symbols=("_fmodf", "_fmaf", "_floorf", "_memcpy", "_memmove", "_memset", "_bzero")
):
    targets = "[ arm64-macos, x86_64-macos, arm64-ios-simulator, x86_64-ios-simulator ]"
    (folder / "usr" / "lib").mkdir(parents=True)
    (folder / "SDKSettings.json").write_text(json.dumps({"Version": "26.1"}))
    (folder / "usr" / "lib" / "libSystem.tbd").write_text(
        f"--- !tapi-tbd\ntbd-version: 4\ntargets: {targets}\ninstall-name: {LIBSYSTEM}\n"
        f"exports:\n  - targets: {targets}\n"
        f"    symbols: [ dyld_stub_binder, {', '.join(symbols)} ]\n...\n"
    )
    return folder


def real_sdk(platform):
    """As .ci/darwin_sdks.py lays it out."""
    name = {"macos": "MacOSX.sdk", "ios-simulator": "iPhoneSimulator.sdk"}[platform]
    return from_environment("IREEHARNESS_TEST_DARWIN_SDKS") / name


def stub_exports(stub):
    """What a .tbd file lists for arm64, with the libraries that it passes on."""
    groups = re.findall(r"- targets: +\[([^]]*)\]((?:\s+[\w-]+: +\[[^]]*\])+)", stub.read_text())
    lists = (re.findall(r"symbols: +\[([^]]*)\]", text) for to, text in groups if "arm64" in to)
    return {name.strip("' \n") for found in lists for names in found for name in names.split(",")}


def runtime_name(platform, sanitizer):
    return f"libclang_rt.{sanitizer}_{'osx' if platform == 'macos' else 'iossim'}_dynamic.dylib"


def make_runtime(folder, captured, sanitizer, plain):
    """A dylib with the names in Apple's runtime, whose version check is not upstream LLVM's."""
    names = {name for name in undefined(captured.object) if name.startswith(f"___{sanitizer}_")}
    names = {name.replace("check_v8", "check_apple_clang_1700") for name in names}
    aliases = [word for name in names for word in ("-alias", ENTRY_POINT, name)]
    path = folder / runtime_name(captured.platform, sanitizer)
    folder.mkdir(parents=True, exist_ok=True)
    hidden = ["-unexported_symbol", ENTRY_POINT, "-install_name", f"@rpath/{path.name}"]
    done = raw_link(plain, path, *aliases, *hidden)
    assert done.returncode == 0, done.stdout
    return path


def destination(captured):
    version = "13.0" if captured.platform == "macos" else "15.0"
    return ["-arch", captured.arch, "-platform_version", captured.platform, version, version]


def raw_link(captured, output, *options):
    loose = ["-dylib", "-undefined", "dynamic_lookup", *destination(captured)]
    return execute(*LLD, *loose, captured.object, "-o", output, *options)


def undefined(path):
    file = lief.MachO.parse(str(path))
    return {s.name for s in file.at(0).symbols if s.category == s.CATEGORY.UNDEFINED}


def check_dylib(path, captured, sanitizer, runtime=None, sdk=None):
    """Load commands, platform and bindings, read without the code under test."""
    file = lief.MachO.parse(str(path))
    dylib = file.at(0)
    assert dylib.header.file_type.name == "DYLIB"
    assert dylib.header.cpu_type.name.lower() == captured.arch
    assert dylib.header.has(lief.MachO.Header.FLAGS.TWOLEVEL)
    assert dylib.has_code_signature
    assert dylib.build_version.platform.name.lower().replace("_", "-") == captured.platform
    assert dylib.build_version.minos[0] == (13 if captured.platform == "macos" else 15)
    assert ENTRY_POINT in {symbol.name for symbol in dylib.exported_symbols}

    loaded = [d.name for d in dylib.libraries if d.command.name == "LOAD_DYLIB"]
    source = f"@rpath/{runtime.name}" if runtime else None
    assert loaded == ([source, LIBSYSTEM] if runtime else [LIBSYSTEM])
    rpaths = [rpath.path for rpath in dylib.rpaths]
    assert rpaths == (["@executable_path", str(runtime.parent)] if runtime else [])
    if sdk:
        assert dylib.build_version.sdk[:2] == [26, 1]

    bound = {b.symbol.name: b.library.name if b.library else None for b in dylib.bindings}
    wanted = {name for name in undefined(captured.object) if "version_mismatch" not in name}
    assert f"___{sanitizer}_init" in wanted
    for name in wanted:
        system = LIBSYSTEM if sdk else None
        assert bound[name] == (source if name.startswith(f"___{sanitizer}_") else system), name
    return bound
