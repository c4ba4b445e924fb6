import os
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.errors import UsageError
from ireeharness.host import releases
from ireeharness.toolchain.detect import flavour_of, require
from tests.conftest import LINKER, linux

OPTIONS = {"plain": [], "asan": ["-fsanitize=address"], "tsan": ["-fsanitize=thread"]}
NEGATE = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = arith.negf %x : tensor<64xf32>
  return %y : tensor<64xf32>
}"""


@pytest.mark.parametrize("sanitizer", OPTIONS)
@pytest.mark.parametrize("form", [["-c"], ["-shared", "-fPIC"], ["-s"]], ids=lambda form: form[0])
def test_reads_the_flavour_whatever_the_name(family, need, compile_c, sanitizer, form):
    need(sanitizer)
    assert flavour_of(compile_c("libasan_tsan.so", *OPTIONS[sanitizer], *form)) == sanitizer


@linux
def test_a_weak_reference_or_a_string_is_not_instrumentation(compile_c):
    source = """extern void __tsan_init(void) __attribute__((weak));
    const char *name = "__asan_init";
    int main(void) { return __tsan_init != 0; }"""
    assert flavour_of(compile_c("program", source=source)) == "plain"


@pytest.mark.parametrize("mode", ["rc", "rcT"], ids=["whole", "thin"])
def test_archives(compile_c, tmp_path, mode):
    for sanitizer, options in OPTIONS.items():
        compile_c(f"{sanitizer}.o", "-c", *options)
    subprocess.run(["ar", mode, "one.a", "plain.o", "tsan.o"], cwd=tmp_path, check=True)
    subprocess.run(["ar", mode, "two.a", "asan.o", "tsan.o"], cwd=tmp_path, check=True)
    assert flavour_of(tmp_path / "one.a") == "tsan"
    with pytest.raises(UsageError, match="mixes asan and tsan"):
        flavour_of(tmp_path / "two.a")


@pytest.mark.parametrize("family", ["clang"], indirect=True)
@pytest.mark.parametrize("sanitizer", OPTIONS)
def test_macho(family, compile_c, sanitizer):
    built = compile_c("x.o", "-c", "--target=arm64-apple-macos13", *OPTIONS[sanitizer])
    assert built.read_bytes()[:4] == b"\xcf\xfa\xed\xfe"
    assert flavour_of(built) == sanitizer


@pytest.mark.parametrize(
    ("sanitizer", "options"),
    [
        ("plain", []),
        pytest.param("asan", ["--iree-llvmcpu-sanitize=address"], marks=linux),
        pytest.param(
            "tsan",
            ["--iree-llvmcpu-sanitize=thread", "--iree-vm-emit-polyglot-zip=false"],
            marks=linux,
        ),
    ],
)
def test_vmfb(tmp_path, sanitizer, options):
    module = tmp_path / "m.vmfb"
    command = [releases.get(None).tool("iree-compile"), "-", "-o", module, *options]
    command += ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"]
    command += [f"--iree-llvmcpu-link-embedded={str(not options).lower()}"]
    subprocess.run(command, input=NEGATE, text=True, check=True, env=os.environ | LINKER)
    assert flavour_of(module) == sanitizer


def test_a_mismatch_is_refused_with_the_fix(compile_c):
    built = compile_c("x.o", "-c", "-fsanitize=thread")
    require("tsan", {"runtime": built})
    with pytest.raises(
        UsageError, match=r"built with tsan, but the lane is asan.*--sanitizer tsan"
    ):
        require("asan", {"runtime": built})


def test_what_cannot_be_read_is_not_called_plain(compile_c, tmp_path):
    whole = compile_c("x.o", "-c", "-fsanitize=thread").read_bytes()
    contents = {"script": b"#!/bin/sh\n", "empty": b"", "cut": whole[:-600]}
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    for name in [*contents, "absent", "."]:
        with pytest.raises(UsageError):
            flavour_of(tmp_path / name)


def test_damage_gives_an_answer_or_a_usage_error(compile_c, tmp_path):
    whole = compile_c("x.o", "-c", "-fsanitize=thread").read_bytes()

    @given(st.dictionaries(st.integers(4, len(whole) - 1), st.integers(0, 255), max_size=40))
    def check(changes):
        (tmp_path / "y.o").write_bytes(bytes(changes.get(i, b) for i, b in enumerate(whole)))
        with suppress(UsageError):
            assert flavour_of(tmp_path / "y.o") in ("tsan", "plain")

    check()
