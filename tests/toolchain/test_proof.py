"""`checked` rests on what the process itself has shown of its sanitizer."""

import subprocess
import sys
from pathlib import Path

import pytest

from ireeharness import api
from ireeharness.errors import CannotTest
from ireeharness.toolchain import sanitizers

NO_PROOF = "no proof that the sanitizer was at work"


def build(folder, source, *flags):
    (folder / "app.c").write_text(f"#include <stdio.h>\n#include <unistd.h>\n{source}\n")
    subprocess.run(["cc", *flags, "app.c", "-o", "app"], cwd=folder, check=True)
    return folder / "app"


@pytest.mark.skipif(sys.platform != "linux", reason="a Mac may not pass the probe on")
def test_the_proof_goes_when_a_program_executes_one_without_asan(cli, tmp_path):
    source = "int main(int n, char** v) { return n > 1 ? execv(v[1], v + 1) : 0; }"
    app = build(tmp_path, source, "-fsanitize=address")
    assert cli("run", "--", app).lane["checked"] == ["allocator"]
    lane = cli("run", "--", app, sys.executable, "-Sc", "").lane
    assert (lane["checked"], NO_PROOF in str(lane["notes"])) == ([], True)


@pytest.mark.parametrize("engine", ["wheel", "tool"])
def test_an_asan_lane_that_lost_asan_does_not_claim_the_allocator(engine, monkeypatch, tmp_path):
    (file := tmp_path / "x.mlir").write_text(
        "func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {\n"
        "  %0 = arith.addf %a, %a : tensor<4xf32>\n  return %0 : tensor<4xf32>\n}\n"
    )
    workload = api.load(str(file), api.WorkloadOptions(inputs=("4xf32=1",)))

    def lane():
        return api.run(workload, api.Lane(sanitizer="asan", engine=engine)).lanes[0]

    assert lane().checked == ["kernels", "allocator"]
    monkeypatch.setattr(sanitizers, "asan_runtime", tuple)
    assert (lost := lane()).checked == ["kernels"]
    assert NO_PROOF in str(lost.notes)


def test_the_start_check_needs_an_overflow_to_be_seen(monkeypatch):
    monkeypatch.setattr(sanitizers, "can_find_leaks", lambda _: False)  # as on Darwin
    preload = sanitizers.asan_runtime()
    assert sanitizers.write_to_heap(preload, 8).returncode == 0
    sanitizers._require_working.cache_clear()
    monkeypatch.setattr(sanitizers.sentinel, "preloading", lambda _: {})  # as it drops the variable
    with pytest.raises(CannotTest, match="missed an overflow"):
        sanitizers.asan_runtime()


@pytest.mark.parametrize(("sanitizer", "flag"), [("asan", "address"), ("tsan", "thread")])
def test_under_a_launcher_the_sanitizer_must_answer(cli, tmp_path, sanitizer, flag):
    (tmp_path / "x.mlir").write_text("func.func @main() {\n  return\n}\n")
    source = 'int main() { return puts("EXEC @main, with no expected_output") < 0; }'
    tool = build(tmp_path, source, f"-fsanitize={flag}")
    lane = ["x.mlir", "--driver=vmvx", f"--runtime={tool}", f"--sanitizer={sanitizer}"]
    assert cli("run", *lane, "--launcher=env").lane["checked"] == ["allocator", "runtime"]
    silent = cli("run", *lane, "--launcher=env -i").lane
    assert (silent["checked"], NO_PROOF in str(silent["notes"])) == ([], True)


def test_the_list_of_options_stays_out_of_the_log():
    listed = "Available flags for ThreadSanitizer:\n\tverbosity\n\t\t- Level (Current Value: 0)\n"
    assert sanitizers.without_help(f"a\n{listed}b\n\tc\n") == ("a\nb\n\tc\n", "tsan")
    assert sanitizers.without_help("a\n\tb\n") == ("a\n\tb\n", "plain")


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_a_plain_runtime_under_a_launcher_is_a_skip_and_no_finding(cli, sanitizer):
    program = [Path(__file__).parent.parent / "ios" / "double.mlir", "--input=4xf32=1"]
    ran = cli("run", *program, "--launcher=env", f"--sanitizer={sanitizer}")
    assert (ran.status, ran.lane["findings"]) == (125, [])
    assert "--runtime" in ran.lane["reason"]
