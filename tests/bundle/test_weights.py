"""What `shrink` records inside a model may be its weights."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from ireeharness.commands.bundle import weights
from ireeharness.commands.bundle.bundle import bundle
from ireeharness.commands.replay import replay
from ireeharness.errors import UsageError
from ireeharness.trials.case import Case
from ireeharness.workload import Call, Value, Workload
from tests.bundle.archives import read

# Row 100 is one past the table.
EMBEDDING = """\
util.global private @table = #flow.parameter.named<"model"::"table"> : tensor<100x32xf32>
func.func @main(%ids: tensor<4xi32>) -> tensor<4x32xf32> {
  %table = util.global.load @table : tensor<100x32xf32>
  %next = arith.addi %ids, %ids : tensor<4xi32>
  %rows = util.optimization_barrier %next : tensor<4xi32>
  %empty = tensor.empty() : tensor<4x32xf32>
  %found = linalg.generic {
      indexing_maps = [affine_map<(a, b) -> (a)>, affine_map<(a, b) -> (a, b)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<4xi32>) outs(%empty : tensor<4x32xf32>) {
  ^bb0(%id: i32, %out: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 1 : index
    %value = tensor.extract %table[%row, %column] : tensor<100x32xf32>
    linalg.yield %value : f32
  } -> tensor<4x32xf32>
  return %found : tensor<4x32xf32>
}
"""
NEGATE = """\
func.func @main(%x: tensor<100x32xf32>) -> tensor<100x32xf32> {
  %y = arith.negf %x : tensor<100x32xf32>
  return %y : tensor<100x32xf32>
}
"""
TABLE = np.random.default_rng(0).random((100, 32), np.float32)


def holds(path, array):
    return any(array[0].tobytes() in data for data in read(path).values())


@pytest.mark.gate
def test_a_shrunk_model_is_packed_with_its_verdict_and_without_its_table(cli, tmp_path):
    (tmp_path / "model.mlir").write_text(EMBEDDING)
    save_file({"table": TABLE}, tmp_path / "w.safetensors")
    model = ["model.mlir", "--input=4xi32=0,1,2,50", "--parameters=model=w.safetensors"]
    assert cli("triage", *model, "--sanitizer=asan", "--workers=1").status == 1
    (tmp_path / "report.json").rename(tmp_path / "triage.json")
    assert "stand in for the real 100x32xf32" in cli("shrink", "triage.json", "-o", "small").text
    (tmp_path / "report.json").rename(tmp_path / "shrink.json")
    made = cli("bundle", "shrink.json", "-o", "b.zip")
    assert made.finding["kind"] == "out-of-bounds"
    assert not holds(tmp_path / "b.zip", TABLE)
    files = read(tmp_path / "b.zip")
    assert b"4xi32=0 2 4 100" in files["workload.toml"]
    assert b"**The fault is in the " in files["REPORT.md"]


@pytest.mark.gate
def test_recorded_values_are_packed_as_parameter_files_are(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "LARGE_WEIGHTS", TABLE.nbytes // 2)
    (tmp_path / "p.mlir").write_text(NEGATE)
    table, twice = Value.of(TABLE), Value.of(2 * TABLE)
    own = Workload("p", tmp_path / "p.mlir", (Call("main", (table,), (twice,)),))
    recorded = Workload("p", own.program, own.calls, recorded=frozenset([table]))

    made = bundle(Case(recorded), out := tmp_path / "b.zip")
    assert "--with-weights" in " ".join(made.notes)
    assert (holds(out, TABLE), holds(out, 2 * TABLE)) == (False, False)
    np.save(tmp_path / "table.npy", TABLE)
    np.save(tmp_path / "twice.npy", 2 * TABLE)
    given = [str(tmp_path / "table.npy"), str(tmp_path / "twice.npy")]
    with pytest.raises(UsageError, match="leaves out"):
        replay(out, lambda _: True, parameters=given[:1])
    assert replay(out, lambda _: True, parameters=given).replay.reproduced

    for workload, everything in ((recorded, True), (own, False)):
        bundle(Case(workload), out, weights=everything)
        assert holds(out, TABLE)
