import shlex
from pathlib import Path

import numpy as np
import pytest

from ireeharness.frontends import load
from ireeharness.workload import Call, ResultOf, SameAs, Value, Workload, saving, values

# The scatter's indices are unique in the first round, and all 0 in the second.
RACE_IN_A_LOOP = """\
func.func @main(%start: tensor<256xi32>, %rounds: index) -> tensor<256xi32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %ramp = stablehlo.iota dim = 0 : tensor<256x1xi32>
  %amounts = stablehlo.iota dim = 0 : tensor<256xi32>
  %end:2 = scf.for %k = %zero to %rounds step %one iter_args(%bins = %start, %slots = %ramp)
      -> (tensor<256xi32>, tensor<256x1xi32>) {
    %sums = "stablehlo.scatter"(%bins, %slots, %amounts) ({
    ^bb0(%old: tensor<i32>, %new: tensor<i32>):
      %s = stablehlo.add %old, %new : tensor<i32>
      stablehlo.return %s : tensor<i32>
    }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
        scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = true}
      : (tensor<256xi32>, tensor<256x1xi32>, tensor<256xi32>) -> tensor<256xi32>
    %next = stablehlo.subtract %slots, %ramp : tensor<256x1xi32>
    scf.yield %sums, %next : tensor<256xi32>, tensor<256x1xi32>
  }
  return %end#0 : tensor<256xi32>
}
"""

CRASH_AMONG_OTHERS = """\
func.func private @twice(%x: tensor<4x8xi32>) -> tensor<4x8xi32> {
  %y = arith.addi %x, %x : tensor<4x8xi32>
  return %y : tensor<4x8xi32>
}
func.func @main(%a: tensor<4x8xi32>, %b: tensor<4x8xi32>) -> tensor<4x8xi32> {
  %src = func.call @twice(%a) : (tensor<4x8xi32>) -> tensor<4x8xi32>
  %copied = scf.forall (%row) in (4) shared_outs(%into = %b) -> tensor<4x8xi32> {
    %line = tensor.extract_slice %src[%row, 0] [1, 8] [1, 1] : tensor<4x8xi32> to tensor<1x8xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %line into %into[%row, 0] [1, 8] [1, 1]
        : tensor<1x8xi32> into tensor<4x8xi32>
    }
  }
  %product = arith.muli %copied, %a : tensor<4x8xi32>
  return %product : tensor<4x8xi32>
}
"""

# slice-then-reverse, between two sound dispatches.
MISCOMPILED = """\
func.func @main(%x: tensor<3x6xi32>) -> tensor<3x4xi32> {
  %twice = stablehlo.add %x, %x : tensor<3x6xi32>
  %kept = util.optimization_barrier %twice : tensor<3x6xi32>
  %part = stablehlo.slice %kept [0:3, 1:5] : (tensor<3x6xi32>) -> tensor<3x4xi32>
  %back = stablehlo.reverse %part, dims = [1] : tensor<3x4xi32>
  %again = util.optimization_barrier %back : tensor<3x4xi32>
  %square = stablehlo.multiply %again, %again : tensor<3x4xi32>
  return %square : tensor<3x4xi32>
}
"""


def rerun(cli, ran):
    return cli(*shlex.split(ran.report["shrink"]["command"])[1:])


@pytest.mark.gate
def test_the_guilty_execution_is_isolated_with_its_real_inputs(cli, tmp_path):
    (tmp_path / "loop.mlir").write_text(RACE_IN_A_LOOP)
    workload = ["loop.mlir", "--input=256xi32=5", "--input=2", "--steps=3", "--sanitizer=tsan"]
    ran = cli("shrink", *workload, "--run-flag=--task_worker_stack_size=262144", "-o", "small.toml")
    summary = ran.report["shrink"]
    assert (summary["calls"], summary["flags"], summary["dispatches"][1]) == ([3, 1], [1, 0], 1)
    assert summary["failures"] == summary["trials"] > 0
    amounts, slots, bins = (
        v.array.ravel() for v in load.load(tmp_path / "small.toml").calls[0].inputs
    )
    assert (amounts == np.arange(256)).all()
    assert not slots.any()
    assert (bins == np.arange(256) + 5).all()  # after the first round, and before the second
    assert rerun(cli, ran).finding["kind"] == "race"


@pytest.mark.gate
def test_a_compiler_crash_keeps_only_its_operation(cli, tmp_path):
    (tmp_path / "crash.mlir").write_text(CRASH_AMONG_OTHERS)
    ran = cli("shrink", "crash.mlir", "-o", "small")
    text = (tmp_path / "small" / "program.mlir").read_text()
    assert "scf.forall" in text
    assert not any(word in text for word in ("twice", "arith.", "extract_slice"))
    assert len(load.load(tmp_path / "small" / "workload.toml").calls[0].inputs) == 2
    assert rerun(cli, ran).finding["signature"] == ran.finding["signature"]


@pytest.mark.network
@pytest.mark.gate
def test_a_miscompiled_dispatch_is_found_by_comparison(cli, tmp_path):
    (tmp_path / "wrong.mlir").write_text(MISCOMPILED)
    ramp = "--input=3x6xi32=" + ",".join(map(str, range(18)))
    ran = cli("shrink", "wrong.mlir", ramp, "--iree=3.10.0", "--against=vmvx", "-o", "small")
    assert ran.report["shrink"]["dispatches"][1] == 1 < ran.report["shrink"]["dispatches"][0]
    assert "dispatch_0" not in ran.report["shrink"]["dispatch"]
    assert rerun(cli, ran).finding["kind"] == "wrong-result"


@pytest.mark.gate
def test_a_correct_program_is_left_alone(cli, tmp_path):
    (tmp_path / "loop.mlir").write_text(RACE_IN_A_LOOP)
    ran = cli("shrink", "loop.mlir", "--input=256xi32=5", "--input=1", "-o", "small")
    assert (ran.status, "nothing to shrink" in ran.text) == (0, True)
    assert not (tmp_path / "small").exists()


def test_nothing_is_overwritten(cli, case, tmp_path):
    (tmp_path / "mine.toml").write_text("mine")
    assert cli("shrink", *case("latent-scatter-race", None), "-o", "mine.toml").status == 2
    assert (tmp_path / "mine.toml").read_text() == "mine"


def test_a_saved_workload_loads_as_it_was(tmp_path):
    (program := tmp_path / "p.mlir").write_text("module {}")
    large = Value.of(np.arange(100, dtype=np.uint32))
    odd = [
        values.parse(text) for text in ("2xf32=nan,0.1", "100xbf16=" + "1,2," * 50, "7", "0xf32=")
    ]
    step = Call("step", (large, SameAs(0)), role="step")
    checked = Call("read", (ResultOf(3, 1), *odd), (None, large))
    workload = Workload("p", program, (step, step, step, step, checked, checked))
    file = saving.describe(workload, saving.Folder(tmp_path / "out"), {})
    (path := tmp_path / "out" / "w.toml").write_text(saving.render(file, ["a\nb = 1"]))

    def plain(call):
        given = (*call.inputs, *(due or values.NULL for due in call.expected))
        return call.role, [(v.type, v.to_bytes()) if isinstance(v, Value) else v for v in given]

    assert list(map(plain, load.load(path).calls)) == list(map(plain, workload.calls))
    assert file.calls[0].repeat == 3


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_training_step_comes_down_to_its_racy_scatter(cli):
    step = f"{Path(__file__).with_name('training_step.py')}:step"
    ran = cli("shrink", step, "--input=f32=3", "--steps=3")
    before, after = ran.report["shrink"]["dispatches"]
    assert (before > 100, after) == (True, 1)
    assert "scatter" in rerun(cli, ran).finding["dispatch"]


def test_a_saved_workload_still_knows_which_values_were_recorded(tmp_path):
    (tmp_path / "p.mlir").write_text("func.func @f() { return }")
    own, table = Value.of(np.arange(100)), Value.of(np.arange(200.0))
    calls = (Call("f", (own, table)),)
    workload = Workload("w", tmp_path / "p.mlir", calls, recorded=frozenset([table]))
    file = saving.describe(workload, saving.Folder(tmp_path / "out"), {})
    (path := tmp_path / "out" / "w.toml").write_text(saving.render(file))
    assert [value.type for value in load.load(path).recorded] == ["200xf64"]


@pytest.mark.network
@pytest.mark.gate
def test_a_ramp_stands_in_where_equal_elements_would_hide_the_fault(cli, tmp_path):
    (tmp_path / "wrong.mlir").write_text(
        MISCOMPILED.replace("<3x", "<30x").replace("0:3,", "0:30,").replace("i32", "f32")
    )
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((30, 6), np.float32))
    ran = cli(
        "shrink", "wrong.mlir", "--input=@x.npy", "--iree=3.10.0", "--against=vmvx", "-o", "small"
    )
    small = load.load(tmp_path / "small" / "workload.toml")
    (given,) = small.calls[0].inputs
    assert (given.array.ravel()[:3].tolist(), small.recorded) == ([0, 1, 2], frozenset())
    assert ran.finding["kind"] == "wrong-result"
