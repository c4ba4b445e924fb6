import os
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from ireeharness.host import releases
from tests.bundle.archives import read

WEIGHTED = """\
util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
util.global private mutable @sum = dense<0.0> : tensor<4xf32>
func.func @main(%x: tensor<100xf32>) -> tensor<4xf32> {
  %w = util.global.load @w : tensor<4xf32>
  %sum = util.global.load @sum : tensor<4xf32>
  %head = tensor.extract_slice %x[0] [4] [1] : tensor<100xf32> to tensor<4xf32>
  %scaled = arith.mulf %w, %head : tensor<4xf32>
  %next = arith.addf %sum, %scaled : tensor<4xf32>
  util.global.store %next, @sum : tensor<4xf32>
  return %next : tensor<4xf32>
}
"""


def stock_run(bundle, version=None):
    """Unzips it and runs its repro.sh, with nothing but IREE's tools added to the system's."""
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(bundle.parent / "un zipped")
    tools = [
        releases.get(version).tool(name).parent for name in ("iree-compile", "iree-run-module")
    ]
    env = {"PATH": os.pathsep.join([*map(str, tools), os.defpath])}
    script = bundle.parent / "un zipped" / bundle.stem / "repro.sh"
    return subprocess.run(["sh", script], env=env, capture_output=True, text=True, check=False)


def replayed(cli, *arguments):
    ran = cli("replay", "b.zip", "--yes", *arguments)
    return ran.status, ran.report["replay"]["reproduced"]


def assert_private(bundle):
    for name, data in read(bundle).items():
        for folder in (Path.home(), bundle.parent, Path(__file__).parents[2]):
            assert bytes(folder) + b"/" not in data, name


@pytest.mark.gate
def test_a_race_goes_from_a_report_alone_to_a_replay(cli, case, tmp_path):
    assert (
        cli("run", *case("latent-scatter-race", None), "--sanitizer=tsan", "--seed=7").status == 1
    )
    (tmp_path / "report.json").rename(tmp_path / "run.json")
    assert cli("bundle", "run.json", "-o", "b.zip").status == 1
    assert_private(tmp_path / "b.zip")
    ran = cli("replay", "b.zip", "--yes")
    assert ran.report["replay"]["reproduced"]
    found = ran.lane["findings"][0]
    assert (found["kind"], found["seed"], found["source"]) == ("race", 7, "program.mlir:2")


@pytest.mark.gate
def test_a_compiler_crash_replays_and_shows_with_stock_tools(cli, case, tmp_path):
    assert cli("bundle", *case("forall-compiler-crash", None), "-o", "b.zip").status == 1
    assert_private(tmp_path / "b.zip")
    files = read(tmp_path / "b.zip")
    assert b"Stack dump" in files["logs/failure.log"]
    assert b"scf.forall" in files["REPORT.md"]
    assert replayed(cli) == (1, True)
    stock = stock_run(tmp_path / "b.zip")
    assert (stock.returncode, "Reproduced: it died" in stock.stdout) == (1, True)


@pytest.mark.network
def test_a_hang_replays_and_is_gone_on_the_release_that_fixed_it(cli, case, tmp_path):
    made = cli("bundle", *case("empty-concat-hang"), "-o", "b.zip")
    assert made.report["bundle"]["stock_tools"] is True
    assert replayed(cli) == (1, True)
    assert replayed(cli, "--iree=3.12.0") == (0, False)
    assert stock_run(tmp_path / "b.zip", "3.12.0").returncode == 0


@pytest.mark.network
def test_a_verdict_that_only_a_reference_shows_is_carried(cli, case, tmp_path):
    cli("triage", *case("suffix-scan", expected=False))
    (tmp_path / "report.json").rename(tmp_path / "triage.json")
    made = cli("bundle", "triage.json", "-o", "b.zip")
    assert made.report["bundle"]["stock_tools"] is True
    assert_private(tmp_path / "b.zip")
    files = read(tmp_path / "b.zip")
    assert b"The fault is in the compiler" in files["REPORT.md"]
    assert b"15.0 14.0 12.0" in files["workload.toml"].replace(b"15 14 12", b"15.0 14.0 12.0")
    assert stock_run(tmp_path / "b.zip", "3.11.0").returncode == 0


@pytest.mark.gate
def test_large_weights_go_in_only_on_request(cli, tmp_path):
    (tmp_path / "sum.mlir").write_text(WEIGHTED)
    np.save(tmp_path / "x.npy", np.arange(100, dtype=np.float32))
    weights = {"w": np.ones(4, np.float32), "unused": np.zeros(5 << 20, np.float32)}
    save_file(weights, tmp_path / "w.safetensors")
    # The second call gives twice this.
    workload = ["sum.mlir", "--input=@x.npy", "--expected-output=4xf32=0,1,2,3", "--steps=2"]
    workload += ["--parameters=model=w.safetensors", "-o", "b.zip"]

    assert "--with-weights" in cli("bundle", *workload).text
    assert (tmp_path / "b.zip").stat().st_size < 1 << 20
    refused = cli("replay", "b.zip", "--yes")
    assert (refused.status, "--parameters model=FILE" in refused.stderr) == (2, True)
    assert replayed(cli, "--parameters=model=w.safetensors") == (1, True)

    made = cli("bundle", *workload, "--with-weights")
    assert made.report["bundle"]["stock_tools"] is True
    assert {"parameters/w.safetensors", "values/0.npy", "calls.mlir"} < read(
        tmp_path / "b.zip"
    ).keys()


def test_another_file_is_never_overwritten(cli, case, tmp_path):
    (tmp_path / "notes.zip").write_text("mine")
    assert cli("bundle", *case("latent-scatter-race", None), "-o", "notes.zip").status == 2
    assert (tmp_path / "notes.zip").read_text() == "mine"
