import codecs
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ireeharness.host import releases
from ireeharness.reports import json as json_report

HERE = Path(__file__).parent
COUNTER = HERE / "counter.mlir"
DOUBLE = [COUNTER, "--function=double", "--input=2xf32=1,2"]


@pytest.mark.parametrize(
    "lane",
    [["--driver=local-sync"], ["--workers=3"], ["--driver=vmvx"], ["--engine=tool"]],
    ids=str,
)
def test_a_sequence_of_calls_shares_one_context(cli, lane):
    ran = cli("run", HERE / "counter.toml", *lane)
    assert (ran.status, ran.lane["status"], ran.lane["losses"]) == (0, "pass", [1.5, 3.0, 4.5])
    assert ran.lane["outputs"] == ["2xf32=8 16"]


@pytest.mark.parametrize("engine", ["wheel", "tool"])
def test_bf16_empty_tensors_and_scalars(cli, engine):
    inputs = [f"--input={v}" for v in ("2xbf16=1.5,-2", "0xi32=", "3000000000", "5")]
    ran = cli("run", HERE / "forms.mlir", f"--engine={engine}", *inputs)
    assert ran.lane["outputs"] == ["2xbf16=3 -4", "0xi32=", "9000000000000000000", "2.5"]


def test_a_wrong_result_says_where_and_by_how_much(cli, tmp_path):
    ran = cli("run", *DOUBLE, "--expected-output=2xf32=2,4.5")
    assert (ran.status, ran.finding["kind"]) == (1, "wrong-result")
    assert "output 0 of double differs in 1 of 2 elements, first at [1]" in ran.stdout
    assert ran.finding["details"]["largest_error"] == 0.5
    assert json_report.read(tmp_path / "report.json").lanes[0].failures == 1
    assert cli("run", *DOUBLE, "--expected-output=2xf32=2,4.5", "--tolerance=0.2").status == 0


def test_an_exported_module_runs_under_stock_tools_and_from_a_pasted_line(cli, tmp_path):
    exported = cli("export", *DOUBLE, "-o", "my files")
    tool, *flags = shlex.split(exported.stdout.splitlines()[-1])
    stock = subprocess.run(
        [releases.get().tool(tool), *flags], cwd=tmp_path, capture_output=True, text=True
    )
    assert "2xf32=2 4" in stock.stdout
    more = ["--expected_output=2xf32=2 4", "--task_topology_group_count=2", "--output=@y.npy"]
    ran = cli("run", *flags, *more)
    assert (ran.status, ran.lane["label"]) == (0, "local-task, 2 workers")
    assert np.load(tmp_path / "y.npy").tolist() == [2, 4]
    assert cli("run", *flags[1:], "--driver=vmvx").status == 125


def test_a_null_input(cli, tmp_path):
    (tmp_path / "null.mlir").write_text(
        "util.func @main(%b: !hal.buffer) -> i1 {\n  %none = util.null : !hal.buffer\n"
        "  %is = util.cmp.eq %b, %none : !hal.buffer\n  util.return %is : i1\n}\n"
    )
    ran = cli("run", "null.mlir", "--input=(null)")
    assert (ran.status, ran.lane["outputs"]) == (0, ["1"]), ran.text


def test_export_needs_no_inputs(cli):
    ran = cli("export", HERE / "forms.mlir", "--target=macos-arm64", "-o", "out")
    inputs = [word for word in ran.report["run_command"] if word.startswith("--input=")]
    assert [word.split("=")[1] for word in inputs[:2]] == ["2xbf16", "4xi32"]
    assert len(inputs) == 4
    assert "made from the signature" in ran.stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(cli, tmp_path, encoding):
    (folder := tmp_path / "my work").mkdir()
    for name in ("counter.mlir", "counter.toml"):
        (folder / name).write_text((HERE / name).read_text(), encoding, newline="\r\n")
    assert (folder / name).read_bytes().startswith((codecs.BOM_UTF8, codecs.BOM_UTF16))
    assert cli("run", folder / "counter.toml").lane["losses"] == [1.5, 3.0, 4.5]


def test_bytecode(cli, tmp_path):
    opt = releases.get().tool("iree-opt")
    subprocess.run([opt, COUNTER, "--emit-bytecode", "-o", tmp_path / "c.mlirbc"], check=True)
    assert cli("run", "c.mlirbc", *DOUBLE[1:]).lane["outputs"] == ["2xf32=2 4"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([COUNTER, "--function=double", "--input=3xf32"], "3xf32, where 2xf32 is needed"),
        ([COUNTER, "--function=double", "--input=2xf16"], "element type"),
        ([COUNTER, "--function=double", "--input=2xf16", "--engine=tool"], "element type"),
        ([COUNTER, "--function=double", "--input=3"], "a bare number"),
        ([*DOUBLE, "--input=1"], "takes 1 input, and was given 2"),
        ([COUNTER, "--function=duoble"], "Did you mean double"),
        ([*DOUBLE, "--compile-flag=--iree-nonsense"], "--iree-nonsense"),
        ([*DOUBLE, "--run-flag=--task_nonsense=1"], "task_nonsense"),
        ([*DOUBLE, "--driver=local-tsak"], "Did you mean local-task"),
        ([*DOUBLE, "--sanitizer=asan,tsan"], "only one"),
        ([*DOUBLE, "--iree=3.99.x"], "not an IREE release"),
        ([*DOUBLE, "--timeout=0"], "not a positive number"),
        ([*DOUBLE, "--text=hello"], "--text does not apply"),
        ([*DOUBLE, f"--html={COUNTER}/page.html"], "Cannot write"),
        (["missing.mlir"], "does not exist"),
        (["gpt2-tny"], "Did you mean gpt2-tiny"),
        (["--text="], "empty"),
        (["--steps=100000000"], "limits"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_bad_input_names_the_cause(cli, arguments, cause):
    ran = cli("run", *arguments)
    assert (ran.status, cause in ran.stderr) == (2, True), ran.text


def test_bad_programs(cli, tmp_path):
    (tmp_path / "bad.mlir").write_text("func.func @main( {")
    ran = cli("run", "bad.mlir")
    assert (ran.status, "bad.mlir:1:" in ran.stderr) == (2, True)
    cli("export", *DOUBLE, "-o", ".")
    whole = (tmp_path / "counter.vmfb").read_bytes()
    (tmp_path / "counter.vmfb").write_bytes(whole[: len(whole) // 2])
    ran = cli("run", "counter.vmfb", *DOUBLE[1:])
    assert (ran.status, "truncated" in ran.stderr) == (2, True)


def test_a_program_that_the_compiler_declines_is_a_skip(cli, tmp_path):
    (tmp_path / "odd.mlir").write_text(
        """func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %y = stablehlo.custom_call @elsewhere(%x) : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }"""
    )
    ran = cli("run", "odd.mlir", "--input=f32=1")
    assert (ran.status, ran.lane["status"], ran.lane["findings"]) == (125, "skip", [])
    assert "declines" in ran.lane["reason"]


@pytest.mark.parametrize("engine", ["wheel", "tool"])
def test_parameters(cli, tmp_path, engine):
    from safetensors.numpy import save_file

    (tmp_path / "p.mlir").write_text(
        """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<2xf32>
        func.func @main() -> tensor<2xf32> {
          %w = util.global.load @w : tensor<2xf32>
          %y = arith.addf %w, %w : tensor<2xf32>
          return %y : tensor<2xf32>
        }"""
    )
    save_file({"w": np.float32([1, 2])}, tmp_path / "right.safetensors")
    save_file({"v": np.float32([1, 2])}, tmp_path / "other.safetensors")
    (tmp_path / "cut.safetensors").write_bytes((tmp_path / "right.safetensors").read_bytes()[:20])
    run = ["run", "p.mlir", f"--engine={engine}"]
    assert cli(*run, "--parameters=model=right.safetensors").lane["outputs"] == ["2xf32=2 4"]
    for given in ("", "right.safetensors", "model=other.safetensors", "model=cut.safetensors"):
        ran = cli(*run, *[f"--parameters={given}"] * bool(given))
        assert (ran.status, "--parameters" in ran.stderr) == (2, True), ran.text


def test_without_a_package_index_another_release_is_a_skip(cli, tmp_path):
    env = {"PIP_NO_INDEX": "1", "IREEHARNESS_CACHE": str(tmp_path / "cache")}
    ran = cli("run", *DOUBLE, "--iree=3.9.0", env=env)
    assert (ran.status, "Cannot install iree-base-compiler==3.9.0" in ran.text) == (125, True)


def test_json_on_standard_output_is_alone_there(cli):
    ran = cli("run", *DOUBLE, "--json=-", json_report=False)
    assert json.loads(ran.stdout)["schema"] == 1
    assert "No finding" in ran.stderr


def test_the_harness_imports_neither_iree_nor_a_library_that_is_slow_to_load():
    code = (
        "import sys; from ireeharness.cli.main import execute; status = execute(['run']);"
        "import ireeharness.commands.triage.triage;"
        "sys.exit(status or ' '.join({'jax', 'iree', 'scipy', 'ml_dtypes'} & {*sys.modules}) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[0].startswith("before:")
