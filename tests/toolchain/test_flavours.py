import shutil
import subprocess
import sys

import pytest

from ireeharness import locations
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import sentinel
from ireeharness.host.child import run
from ireeharness.results import SANITIZERS
from ireeharness.toolchain import cmake, compilers, flags
from ireeharness.toolchain.build import flavour
from ireeharness.toolchain.detect import flavour_of
from tests.conftest import linux


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-O2 -fsanitize=undefined", set()),
        ("-fsanitize=undefined,address", {"asan"}),
        ("-fsanitize=address -fsanitize=thread", {"asan", "tsan"}),
        ("-fsanitize=thread -fno-sanitize=all", set()),
        ("--iree-llvmcpu-sanitize=thread", {"tsan"}),
        (
            "-DIREE_ENABLE_ASAN=ON -DIREE_ENABLE_MSAN:BOOL=1 -DIREE_ENABLE_TSAN=OFF",
            {"asan", "msan"},
        ),
    ],
)
def test_finds_the_sanitizers_in_flags(text, expected):
    assert flags.requested(text) == expected


def test_two_sanitizers_are_refused(monkeypatch):
    assert flags.single(["tsan", "tsan"]) == "tsan"
    with pytest.raises(UsageError, match=r"only one.*matrix"):
        flags.single(["asan", "tsan"])
    monkeypatch.setenv("CXXFLAGS", "-fsanitize=address")
    with pytest.raises(UsageError, match="CXXFLAGS turns on asan in the tsan flavour"):
        flavour("tsan")


def test_one_variable_chooses_both_compilers(family, need):
    chosen = need("tsan")
    assert chosen.compiler.family == family
    assert chosen.compiler.cxx[0].endswith({"gcc": "g++", "clang": "clang++"}[family])
    assert flavour_of(chosen.runtime) == "tsan"


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_python_runs_with_the_runtime_preloaded(family, need, sanitizer):
    code = f"import ctypes; ctypes.CDLL(None).__{sanitizer}_init"
    environment = sentinel.preloading(need(sanitizer).preload)
    environment["ASAN_OPTIONS"] = "detect_leaks=0:strip_env=0"
    assert run([sys.executable, "-c", code], env=environment).returncode == 0


def test_a_missing_compiler_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CC", "CXX"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(CannotTest, match="install"):
        flavour("asan")
    assert cmake.program("cmake").is_file()
    assert cmake.program("ninja").is_file()


@linux
def test_a_missing_sanitizer_runtime_says_what_to_install(monkeypatch, tmp_path, need):
    # Like a real driver, it echoes the bare name of a file that it does not have.
    driver = tmp_path / "driver"
    driver.write_text(
        '#!/bin/sh\ncase "$1" in -print-file-name=*) echo "${1#*=}";; '
        f'*) exec {need("plain").compiler.cc[0]} "$@";; esac\n'
    )
    driver.chmod(0o755)
    monkeypatch.setenv("CC", str(driver))
    monkeypatch.setenv("CXX", str(driver))
    assert flavour("plain").runtime is None
    with pytest.raises(CannotTest, match=r"no shared tsan runtime.*apt install lib"):
        flavour("tsan")


@linux
@pytest.mark.parametrize("family", ["clang"], indirect=True)
def test_compilers_of_two_families_are_refused(family, monkeypatch):
    monkeypatch.setenv("CXX", "g++")
    with pytest.raises(UsageError, match="CC is clang and CXX is gcc"):
        compilers.find()


def test_a_library_is_rebuilt_only_when_its_own_sources_change(monkeypatch, tmp_path, need):
    root = tmp_path / "sources with spaces"
    shutil.copytree(locations.sources() / "toolchains", root / "toolchains")
    shutil.copy(locations.sources() / "CMakeLists.txt", root)
    files = {
        "one/CMakeLists.txt": "add_library(ireeharness_one SHARED one.c)\n"
        "target_link_libraries(ireeharness_one PRIVATE ireeharness_options)",
        "one/one.c": '#include "shared/n.h"\nint get(int *p) { return p[N]; }',
        "shared/n.h": "#define N 1",
        "other/CMakeLists.txt": 'message(FATAL_ERROR "not asked for")',
    }
    for name, text in files.items():
        (root / "native" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "native" / name).write_text(text)
    monkeypatch.setattr(locations, "sources", lambda: root)
    monkeypatch.setenv("IREEHARNESS_CACHE", str(tmp_path / "cache"))

    first = need("asan").library("one")
    assert flavour_of(first) == "asan"
    (root / "native/other/new.c").touch()
    assert need("asan").library("one") == first
    (root / "native/shared/n.h").write_text("#error broken")
    with pytest.raises(CannotTest, match="broken"):
        need("asan").library("one")


@pytest.mark.gate
@pytest.mark.parametrize("sanitizer", SANITIZERS)
def test_the_native_tests_pass(tmp_path, need, sanitizer):
    tree = cmake.Tree(tmp_path, sanitizer, need(sanitizer).compiler)
    tree.configure(locations.sources(), {"IREEHARNESS_TESTS": "ON"})
    tree.build()
    command = [cmake.program("ctest"), "--output-on-failure", "--no-tests=error"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
