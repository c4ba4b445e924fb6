"""What a command reads is never written over, and one bad output loses no other."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from ireeharness.cli.main import execute

FAILS = ["--", "sh", "-c", "exit 3"]
needs_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")


@pytest.mark.parametrize(
    "line",
    [
        "run x.mlir --json x.mlir",
        "triage x.mlir --html soft",
        "run x.mlir --junit hard",
        "run x.mlir --input=@input0.npy --output=@input0.npy",
        "run x.mlir --input=@input0.npy --expected-output=@e.npy --sarif e.npy",
        "run --flagfile=flags --json flags",
        "run w.toml --json w.toml",
        "run w.toml --trace ./x.mlir",
        "run x.mlir --compile-flag=--iree-codegen-tuning-spec-path=flags --json flags",
        "run --json flags -- cat flags",
        "stress x.mlir --journal x.mlir --resume",
        "build x.mlir -o x.mlir",
        "bundle x.mlir -o x.mlir",
        "export x.mlir --json x.mlir",
        "merge flags --json flags",
        "replay flags --json flags",
    ],
)
def test_no_output_may_be_a_file_that_is_read(line, double, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("soft").symlink_to("x.mlir")
    Path("hard").hardlink_to("x.mlir")
    Path("flags").write_text("--module=x.mlir\n")
    Path("w.toml").write_text('program = "x.mlir"\n[[calls]]\nfunction = "main"\n')
    for name in ("input0.npy", "e.npy"):
        np.save(name, np.ones(4, np.float32))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert execute(line.split()) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "line",
    [
        "run --json a --junit ./a",
        "run --json - --sarif -",
        "run --json a --html link",
        "run --json a --output=@a",
        "stress --json a --journal a",
    ],
)
def test_two_outputs_may_not_share_a_path(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("link").symlink_to("a")
    assert execute(line.split()) == 2
    assert "both name" in capsys.readouterr().err


def test_an_old_report_is_replaced_and_a_device_is_shared(tmp_path):
    (old := tmp_path / "old").write_text("old")
    reports = [f"--json={old}", f"--junit={os.devnull}", f"--html={os.devnull}"]
    assert execute(["run", *reports, "--", "true"]) == 0
    assert old.read_text().startswith("{")


@needs_full
@pytest.mark.parametrize(("program", "expected"), [(FAILS, 1), (["--", "true"], 125)])
def test_a_full_disk_loses_only_its_own_report(shell, tmp_path, program, expected):
    status, text, _ = shell('"$@" >/dev/full', "run", "--json=/dev/full", "--html=h", *program)
    assert (status, "Cannot write --json" in text) == (expected, True)
    assert "</html>" in (tmp_path / "h").read_text()


@needs_full
def test_a_result_that_cannot_be_saved_keeps_the_report(cli, double):
    ran = cli("run", *double, "--output=@/dev/full")
    assert (ran.status, ran.lane["outputs"]) == (125, ["4xf32=2 4 6 8"])


@pytest.mark.parametrize("script", ['"$@" | true', '"$@" 2>&1 | true', '"$@" <&- >&- 2>&-'])
def test_streams_without_a_reader_change_nothing(shell, tmp_path, script):
    assert shell(script, "run", "--json=-", "--junit=j", "--", "true")[0] == 0
    assert "<testsuite" in (tmp_path / "j").read_text()


def test_a_closed_standard_input_is_empty(shell):
    assert "it is empty" in shell('"$@" <&-', "explain", "-")[1]


@pytest.mark.parametrize(
    "arguments",
    [
        ["~nouser/x.mlir"],
        ["~nouser/x.toml"],
        ["x.mlir", "--input=@~nouser/x.npy"],
        ["x.mlir", "--parameters=~nouser/x.irpa"],
        ["a\n::error::b\x1b[2J.mlir"],
        ["a:\n::error::b\r.mlir"],
        ["x.mlir", "a\n::error::b\x1b[2J\x07"],
    ],
)
def test_an_odd_name_is_plain_text_in_an_error(arguments, double, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert execute(["run", *arguments]) == 2
    lines = capsys.readouterr().err.split("\n")
    assert all(line.isprintable() and not line.lstrip().startswith(("::", "\\")) for line in lines)


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="its file names are all UTF-8")
def test_names_that_are_not_utf8(shell, double, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    shutil.copy(tmp_path / "x.mlir", tmp_path / f"{name}.mlir")
    assert shell('"$@"', "export", f"{name}.mlir", "-o", ".")[0] == 0
    campaign = [f"{name}.vmfb", double[1], "--trials=2", "--no-chaos", "--json=r.json"]
    assert shell('"$@"', "stress", *campaign)[0] == 0
    assert shell('"$@"', "merge", "r.json")[0] == 0


@pytest.mark.parametrize(("command", "file"), [("export", "x.vmfb"), ("shrink", "workload.toml")])
def test_a_report_may_not_replace_a_file_in_the_output_folder(cli, double, command, file):
    ran = cli(command, *double, "-o", "out", f"--json=out/{file}", json_report=False)
    assert (ran.status, "--json would overwrite" in ran.stderr) == (2, True)
