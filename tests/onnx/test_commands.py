import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

RESIZE = Path(__file__).parents[1] / "culprits" / "onnx-resize-floor.mlir"
LOOKUP = """g (int64[2] tokens) => (float[2, 16] y) {
    ["embed/Gather"] rows = Gather(table, tokens)
    ["embed/Neg"] y = Neg(rows) }"""
TABLE = np.arange(160, dtype=np.float32).reshape(10, 16)
GATHER = "model.onnx: node embed/Gather (onnx.Gather)"


def used_the_reference(ran):
    evidence = {entry["experiment"]: entry for entry in ran.report["verdict"]["evidence"]}
    return evidence["an outside reference"]["detail"].startswith("onnxruntime ran")


def test_a_stray_read_names_its_node_and_a_good_one_passes(cli, model):
    path = model(LOOKUP, external=True, table=TABLE)
    ran = cli("run", path, "--sanitizer=asan", "--input=2xi64=1,10")
    assert (ran.status, ran.finding["source"]) == (1, GATHER)
    assert GATHER in ran.stdout
    due = " ".join(map(str, -TABLE[[1, 9]].ravel()))
    options = "--sanitizer=asan", "--input=2xi64=1,9", f"--expected-output=2x16xf32={due}"
    assert cli("run", path, *options).status == 0


@pytest.mark.gate
def test_an_index_that_onnxruntime_refuses_is_the_inputs_fault(cli, model):
    ran = cli("triage", model(LOOKUP, table=TABLE), "--input=2xi64=1,10")
    verdict = ran.report["verdict"]
    assert (verdict["layer"], verdict["source"]) == ("input", GATHER)
    assert verdict["culprit"] == {"op": "onnx.Gather", "node": "embed/Gather"}


@pytest.mark.network
@pytest.mark.gate
def test_a_wrong_resize_is_found_with_no_expected_output(cli):
    ran = cli("triage", RESIZE, "--iree=3.11.0", "--input=1x1x2x3xf32=1,2,3,4,5,6")
    verdict = ran.report["verdict"]
    assert (ran.status, verdict["kind"]) == (1, "out-of-bounds"), ran.stdout
    assert verdict["layer"] in ("compiler", "kernel")
    assert verdict["source"] == f"{RESIZE}:4"


@pytest.mark.network
@pytest.mark.slow
def test_the_release_that_mends_the_resize_has_no_fault(cli):
    ran = cli("triage", RESIZE, "--iree=3.14.0", "--input=1x1x2x3xf32=1,2,3,4,5,6")
    assert (ran.status, ran.report["verdict"]["layer"]) == (0, "none"), ran.stdout
    assert used_the_reference(ran)


@pytest.mark.network
@pytest.mark.slow
def test_minilm_has_no_fault(cli):
    ran = cli("triage", hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    assert (ran.status, ran.report["verdict"]["layer"]) == (0, "none"), ran.stdout
    assert used_the_reference(ran)


@pytest.mark.slow
@pytest.mark.network
def test_the_report_of_a_fault_in_the_lowering_keeps_the_op(cli, tmp_path, monkeypatch):
    """Its dispatch alone would read out of bounds under any compiler, which shows nothing."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parent / "upsampler.py"))
    cli("triage", "upsampler.onnx", "--iree=3.11.0", "--json=verdict.json", json_report=False)
    shrunk = cli("shrink", "verdict.json", "--json=small.json", json_report=False)
    assert "the fault comes before the dispatches are formed" in shrunk.stdout
    assert cli("bundle", "small.json", "-o", "bug.zip").report["bundle"]["stock_tools"]
    with zipfile.ZipFile("bug.zip") as bundle:
        (report,) = [name for name in bundle.namelist() if name.endswith("REPORT.md")]
        assert "up/Resize" in bundle.read(report).decode()
    assert cli("run", "upsampler-shrunk/workload.toml", "--sanitizer=asan").status == 0
