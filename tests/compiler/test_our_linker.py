"""A linker that we put in may fail in any way, and that is never the compiler's fault."""

import shlex
import sys

import pytest

from ireeharness import api
from ireeharness.apple.targets import SYSTEM_LINKER_VARIABLE
from ireeharness.compiler.compile import compile_program
from ireeharness.compiler.invoke import Refused
from ireeharness.compiler.tools import compiler_of
from tests.apple import support
from tests.conftest import CULPRITS

EMBEDDED = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"]
SYSTEM = [*EMBEDDED, "--iree-llvmcpu-link-embedded=false"]
INPUTS = ["--input=8xf32=1", "--input=8xf32=2"]


@pytest.fixture
def program(tmp_path):
    (tmp_path / "remainder.mlir").write_text(support.PROGRAM)
    return tmp_path / "remainder.mlir"


def compile_with(linker, program, flags, **limits):
    env = {SYSTEM_LINKER_VARIABLE: shlex.quote(str(linker))} if linker else {}
    return compile_program(compiler_of(api.Lane()), program, flags, api.Limits(**limits), env)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("echo 'ld: error: no such luck' >&2; exit 3", "status 3. ld: error: no such luck"),
        (f"exec {shlex.quote(sys.executable)} -c '1/0'", "status 1. ZeroDivisionError"),
        ("echo 'Stack dump:' >&2; kill -SEGV $$", "status 139. Stack dump:"),
        ("echo waiting; exec sleep 600", "did not finish. waiting"),
        (None, "status 127."),
    ],
    ids=["error", "traceback", "signal", "hang", "missing"],
)
def test_each_way_to_fail_is_ours(body, words, program, tmp_path):
    linker = tmp_path / "my tools" / "ld"
    if body:
        support.script(linker, body)
    with pytest.raises(api.CannotTest, match="ireeharness could not link") as raised:
        compile_with(linker, program, SYSTEM, compile_patience=3 if "finish" in words else None)
    assert raised.type is api.CannotTest
    assert words in raised.value.cause
    assert "link.log" in raised.value.next_step


def test_the_embedded_linker_stays_irees_beside_one_of_ours():
    with pytest.raises(Refused, match="undefined symbol: log10f"):
        compile_with("false", CULPRITS / "log10-link-error.mlir", EMBEDDED)


def test_a_linker_that_the_user_names_is_not_ours(program):
    with pytest.raises(Refused):
        compile_with("true", program, [*SYSTEM, "--iree-llvmcpu-system-linker-path=false"])


def test_triage_gives_no_verdict_when_the_wrapper_fails(cli, program, tmp_path):
    linker = support.script(tmp_path / "ld", "echo 'ld: no licence was agreed to' >&2; exit 69")
    options = ["--target=macos-arm64", "--launcher=env", f"--compile-flag={SYSTEM[-1]}"]
    ran = cli("triage", program, *INPUTS, *options, env={"IREEHARNESS_LD_LINKER": str(linker)})
    said = " ".join(ran.text.split())
    assert ran.status == 125, ran.text
    assert "ireeharness could not link" in said
    assert "no licence was agreed to. That says nothing" in said
    assert "declines" not in said
