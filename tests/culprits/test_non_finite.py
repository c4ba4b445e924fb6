"""The op that makes the NaN which reaches a result, and whose fault that is."""

import runpy
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from ireeharness import api
from ireeharness.culprits.ops import find
from ireeharness.culprits.search import Failure
from ireeharness.host import stopping
from tests.culprits import planting

HERE = Path(__file__).parent
OVERFLOW = HERE.parent / "pytorch" / "programs" / "overflow_torch.py"
T = "tensor<2xf32>"

# The logarithm's NaN is selected away. Only the root's gets through.
MASKED = f"""\
func.func @main(%x: {T}) -> {T} {{
  %log = stablehlo.log %x : {T}
  %zero = stablehlo.constant dense<0.0> : {T}
  %positive = stablehlo.compare GT, %x, %zero : ({T}, {T}) -> tensor<2xi1>
  %safe = stablehlo.select %positive, %log, %zero : tensor<2xi1>, {T}
  %root = stablehlo.sqrt %x : {T}
  %sum = stablehlo.add %safe, %root : {T}
  return %sum : {T}
}}"""

# The NaNs are in different elements, and the slice keeps the root's.
SLICED = f"""\
func.func @main(%x: {T}) -> tensor<1xf32> {{
  %log = stablehlo.log %x : {T}
  %minus = stablehlo.negate %x : {T}
  %root = stablehlo.sqrt %minus : {T}
  %sum = stablehlo.add %log, %root : {T}
  %last = stablehlo.slice %sum [1:2] : ({T}) -> tensor<1xf32>
  return %last : tensor<1xf32>
}}"""

# The root passes on the logarithm's NaN, which is selected away, and adds one of its own.
ADDED = f"""\
func.func @main(%x: {T}) -> {T} {{
  %log = stablehlo.log %x : {T}
  %minus = stablehlo.negate %log : {T}
  %root = stablehlo.sqrt %minus : {T}
  %zero = stablehlo.constant dense<0.0> : {T}
  %kept = stablehlo.compare GT, %x, %zero : ({T}, {T}) -> tensor<2xi1>
  %out = stablehlo.select %kept, %root, %zero : tensor<2xi1>, {T}
  return %out : {T}
}}"""

# The root of an infinity is no NaN, but that of -1/5 is.
BESIDE = f"""\
func.func @main(%x: {T}) -> {T} {{
  %one = stablehlo.constant dense<-1.0> : {T}
  %top = stablehlo.negate %one : {T}
  %gap = stablehlo.subtract %one, %x : {T}
  %far = stablehlo.divide %top, %gap : {T}
  %root = stablehlo.sqrt %far : {T}
  return %root : {T}
}}"""

# The mask's infinity is meant. Taking it from itself is not.
MEANT = f"""\
func.func @main(%x: {T}) -> {T} {{
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %mask = stablehlo.broadcast_in_dim %lowest, dims = [] : (tensor<f32>) -> {T}
  %masked = stablehlo.add %x, %mask : {T}
  %shifted = stablehlo.subtract %masked, %masked : {T}
  return %shifted : {T}
}}"""

# 4 squared over and over is 2^128 in the sixth iteration.
LOOP = f"""\
func.func @main(%x: {T}) -> {T} {{
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %end:2 = stablehlo.while(%i = %zero, %v = %x) : tensor<i32>, {T}
  cond {{
    %n = stablehlo.constant dense<40> : tensor<i32>
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    %one = stablehlo.constant dense<1> : tensor<i32>
    %square = stablehlo.multiply %v, %v : {T}
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %square : tensor<i32>, {T}
  }}
  %none = stablehlo.subtract %end#1, %end#1 : {T}
  return %none : {T}
}}"""

UNJUDGED = f"""\
func.func @main(%x: {T}) -> {T} {{
  %given = util.optimization_barrier %x : {T}
  %moved = flow.tensor.clone %given : {T}
  %root = math.sqrt %moved : {T}
  return %root : {T}
}}"""


def lead_for(folder, text, in_reference):
    (program := folder / "program.mlir").write_text(text)
    options = api.WorkloadOptions(inputs=["2xf32=-1,4"], check_finite=True)
    workload = api.load(program, options)
    (result,) = api.run(workload, api.Lane(driver="local-sync")).lanes
    lenient = replace(workload, check_finite=False)
    with stopping.within(300):
        failure = Failure(lenient, result.lane, api.Limits(), result.findings[0])
        return find.non_finite_op(failure, in_reference)


@pytest.mark.parametrize(
    ("text", "line", "in_reference"),
    [(MASKED, 6, False), (SLICED, 4, True), (ADDED, 4, True), (BESIDE, 6, True)],
    ids=["selected away", "sliced away", "only its own gets through", "beside an infinity"],
)
def test_a_nan_that_never_reaches_the_result_is_not_named(tmp_path, text, line, in_reference):
    lead = lead_for(tmp_path, text, in_reference)
    assert (lead.culprit.op, lead.source) == ("stablehlo.sqrt", f"{tmp_path}/program.mlir:{line}")
    assert [reading.op for reading in lead.profile if reading.is_culprit] == ["stablehlo.sqrt"]


@pytest.mark.gate
@pytest.mark.parametrize("kept", ["LT", "NE"], ids=["only the first", "both"])
def test_the_first_nan_that_gets_through_is_named(tmp_path, kept):
    lead = lead_for(tmp_path, ADDED.replace("GT", kept), in_reference=True)
    assert lead.culprit.op == "stablehlo.log"


def test_an_infinity_that_is_meant_is_not_followed(tmp_path):
    assert lead_for(tmp_path, MEANT, in_reference=True).culprit.op == "stablehlo.subtract"


@pytest.mark.gate
def test_an_overflow_in_a_loop_gets_its_iteration(tmp_path):
    lead = lead_for(tmp_path, LOOP, in_reference=True)
    assert (lead.culprit.op, lead.culprit.iteration) == ("stablehlo.multiply", 5)
    assert "which stablehlo.subtract turns into NaN" in lead.summary


def test_an_onnx_model_of_nans_names_its_node_and_is_not_for_the_tracker(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(HERE / "nan_onnx.py"))
    ran = cli("triage", "nan.onnx", "--html=page.html")
    verdict = ran.report["verdict"]
    assert (ran.status, verdict["layer"], verdict["kind"]) == (1, "input", "non-finite")
    assert (verdict["culprit"]["op"], verdict["culprit"]["node"]) == ("onnx.Sqrt", "layer3/Sqrt")
    assert "<svg" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_a_nan_that_nothing_can_judge_is_undetermined(cli, tmp_path):
    (tmp_path / "program.mlir").write_text(UNJUDGED)
    verdict = cli("triage", "program.mlir", "--input=2xf32=-1,4").report["verdict"]
    assert (verdict["layer"], verdict["kind"]) == ("undetermined", "non-finite")
    assert verdict["culprit"]["op"] == "math.sqrt"


@pytest.mark.torch
@pytest.mark.parametrize(
    "expected",
    [
        [],
        *(
            pytest.param([f"--expected-output=1x4x{t}=0.1"], marks=pytest.mark.slow)
            for t in ("f16", "f32")
        ),
    ],
)
def test_an_overflow_that_pytorch_has_too_is_the_inputs_fault(cli, tmp_path, expected):
    verdict = cli("triage", f"{OVERFLOW}:half", *expected).report["verdict"]
    lines = OVERFLOW.read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if "torch.exp(" in text)
    assert (verdict["layer"], verdict["culprit"]["op"]) == ("input", "torch.aten.exp")
    assert verdict["source"] == f"{OVERFLOW}:{line}"
    if expected:
        (tmp_path / "report.json").rename(tmp_path / "verdict.json")
        cli("bundle", "verdict.json", "-o", "bug.zip")
        with zipfile.ZipFile(tmp_path / "bug.zip") as archive:
            text = archive.read("bug/REPORT.md").decode()
        assert "torch.aten.exp" in text.partition("\n")[0]
        assert text.startswith("# Not for the IREE tracker")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("returned", "expected"),
    [(["%root"], ["1,2"]), (["%own", "%sum"], ["1,1", "-1,4"])],
    ids=["in the same result", "in another"],
)
def test_a_legal_nan_hides_no_wrong_result(cli, tmp_path, returned, expected):
    types = ", ".join([T] * len(returned))
    (tmp_path / "program.mlir").write_text(f"""
    func.func @main(%x: {T}, %y: {T}) -> ({types}) {{
      %own = stablehlo.sqrt %x : {T}
      %sum = stablehlo.add %x, %y : {T} loc("bad.py":7:1)
      %root = stablehlo.sqrt %sum : {T}
      return {", ".join(returned)} : {types}
    }}""")
    compiler = planting.compiler(tmp_path, "bad.py", "stablehlo.add")
    values = ["--input=2xf32=-1,1", "--input=2xf32=0,3"]
    values += [f"--expected-output=2xf32={each}" for each in expected]
    verdict = cli("triage", "program.mlir", f"--compiler={compiler}", *values).report["verdict"]
    assert (verdict["layer"], verdict["source"]) == ("compiler", "bad.py:7")
