"""The first wrong op, with a compiler that gets the op at `bad.py:7` wrong."""

import threading
from dataclasses import replace

import pytest

from ireeharness import api
from ireeharness.culprits.halving import Outcome
from ireeharness.culprits.ops import find, prefix, watching
from ireeharness.culprits.ops.program import Program
from ireeharness.culprits.search import Failure
from ireeharness.engines.select import resolve
from ireeharness.host import stopping
from ireeharness.trials import judge
from ireeharness.trials.lane import run_lane
from tests.culprits import planting

BAD = 'loc("bad.py":7:1)'
T, V = "tensor<4xf32>", "!torch.vtensor<[4],f32>"
X = ["4xf32=1,2,3,4"]

CHAIN = f"""
func.func @main(%x: {T}) -> {T} {{
  %a = stablehlo.multiply %x, %x : {T}
  %b = stablehlo.sqrt %a : {T}
  %c = call @inner(%b, %a) : ({T}, {T}) -> {T}
  %d = stablehlo.negate %c : {T}
  %e = stablehlo.add %d, %x : {T}
  return %e : {T}
}}
func.func private @inner(%p: {T}, %q: {T}) -> {T} {{
  %r = stablehlo.add %p, %q : {T} {BAD}
  return %r : {T}
}}"""

# The sum and the difference are the same until `%late` is no longer 0, in the fourth iteration.
WHILE = f"""
func.func @main(%x: {T}) -> {T} {{
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %end:2 = stablehlo.while(%i = %zero, %v = %x) : tensor<i32>, {T}
  cond {{
    %n = stablehlo.constant dense<5> : tensor<i32>
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    %one = stablehlo.constant dense<1> : tensor<i32>
    %three = stablehlo.constant dense<3> : tensor<i32>
    %third = stablehlo.divide %i, %three : tensor<i32>
    %float = stablehlo.convert %third : (tensor<i32>) -> tensor<f32>
    %late = stablehlo.broadcast_in_dim %float, dims = [] : (tensor<f32>) -> {T}
    %sum = stablehlo.add %v, %late : {T} {BAD}
    %next = stablehlo.multiply %sum, %x : {T}
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next : tensor<i32>, {T}
  }}
  return %end#1 : {T}
}}"""

FOR = f"""
func.func @main(%x: {T}) -> {T} {{
  %low = arith.constant 0 : index
  %high = arith.constant 6 : index
  %step = arith.constant 2 : index
  %end = scf.for %i = %low to %high step %step iter_args(%v = %x) -> {T} {{
    %int = arith.index_cast %i : index to i32
    %float = arith.sitofp %int : i32 to f32
    %empty = tensor.empty() : {T}
    %late = linalg.fill ins(%float : f32) outs(%empty : {T}) -> {T}
    %sum = arith.addf %v, %late : {T} {BAD}
    %next = arith.mulf %sum, %x : {T}
    scf.yield %next : {T}
  }}
  return %end : {T}
}}"""

CASE = f"""
func.func @main(%x: {T}, %flag: tensor<i32>) -> {T} {{
  %end = "stablehlo.case"(%flag) ({{
    stablehlo.return %x : {T}
  }}, {{
    %a = stablehlo.multiply %x, %x : {T}
    %b = stablehlo.add %a, %x : {T} {BAD}
    %c = stablehlo.negate %b : {T}
    stablehlo.return %c : {T}
  }}) : (tensor<i32>) -> {T}
  return %end : {T}
}}"""

IF = CASE.replace("stablehlo.case", "stablehlo.if").replace("tensor<i32>", "tensor<i1>")

SCF_IF = f"""
func.func @main(%x: {T}, %flag: tensor<i1>) -> {T} {{
  %go = tensor.extract %flag[] : tensor<i1>
  %end = scf.if %go -> {T} {{
    %a = arith.mulf %x, %x : {T}
    %b = arith.addf %a, %x : {T} {BAD}
    scf.yield %b : {T}
  }} else {{
    scf.yield %x : {T}
  }}
  return %end : {T}
}}"""

TORCH_BODY = f"""
    %a = torch.aten.mul.Tensor %v, %x : {V}, {V} -> {V}
    %b = torch.aten.add.Tensor %a, %x, %one : {V}, {V}, !torch.int -> {V} {BAD}"""

TORCH_LOOP = f"""
func.func @main(%x: {V}) -> {V} {{
  %one = torch.constant.int 1
  %three = torch.constant.int 3
  %true = torch.constant.bool true
  %end = torch.prim.Loop %three, %true, init(%x) {{
  ^bb0(%i: !torch.int, %v: {V}): {TORCH_BODY}
    torch.prim.Loop.condition %true, iter(%b : {V})
  }} : (!torch.int, !torch.bool, {V}) -> {V}
  return %end : {V}
}}"""

TORCH_IF = f"""
func.func @main(%x: {V}, %v: {V}, %flag: !torch.vtensor<[],i1>) -> {V} {{
  %one = torch.constant.int 1
  %go = torch.aten.Bool.Tensor %flag : !torch.vtensor<[],i1> -> !torch.bool
  %end = torch.prim.If %go -> ({V}) {{ {TORCH_BODY}
    torch.prim.If.yield %b : {V}
  }} else {{
    torch.prim.If.yield %x : {V}
  }}
  return %end : {V}
}}"""

ONNX = (
    "attributes {torch.onnx_meta.ir_version = 8 : si64, torch.onnx_meta.opset_version = 17 : si64}"
)
COUNT, FLAG = "!torch.vtensor<[],si64>", "!torch.vtensor<[],i1>"
ONNX_LOOP = f"""
func.func @main(%x: {V}, %n: {COUNT}, %go: {FLAG}) -> {V} {ONNX} {{
  %end = torch.operator "onnx.Loop"(%n, %go, %x) : ({COUNT}, {FLAG}, {V}) -> {V} {{
  ^bb0(%i: {COUNT}, %on: {FLAG}, %v: {V}):
    %same = torch.operator "onnx.Identity"(%on) : ({FLAG}) -> {FLAG}
    %sum = torch.operator "onnx.Add"(%v, %x) : ({V}, {V}) -> {V} {BAD}
    %next = torch.operator "onnx.Mul"(%sum, %x) : ({V}, {V}) -> {V}
    torch.operator_terminator %same, %next : {FLAG}, {V}
  }}
  return %end : {V}
}}"""

ONNX_IF = f"""
func.func @main(%x: {V}, %go: {FLAG}) -> {V} {ONNX} {{
  %end = torch.operator "onnx.If"(%go) : ({FLAG}) -> {V} {{
    %other = torch.operator "onnx.Neg"(%x) : ({V}) -> {V}
    torch.operator_terminator %other : {V}
  }}, {{
    %a = torch.operator "onnx.Mul"(%x, %x) : ({V}, {V}) -> {V}
    %b = torch.operator "onnx.Add"(%a, %x) : ({V}, {V}) -> {V} {BAD}
    torch.operator_terminator %b : {V}
  }}
  return %end : {V}
}}"""

# The step's own result is right. It spoils the state, which only the next one returns.
STATE = f"""
ml_program.global private mutable @total(dense<0.0> : {T}) : {T}
func.func @step(%x: {T}) -> {T} {{
  %old = ml_program.global_load @total : {T}
  %square = stablehlo.multiply %x, %x : {T}
  %new = stablehlo.add %old, %square : {T} {BAD}
  ml_program.global_store @total = %new : {T}
  %out = stablehlo.negate %old : {T}
  return %out : {T}
}}"""


def failure_of(folder, text, op, inputs, calls=1):
    """Held to the reference, or to the stock compiler's results where there is none."""
    (program := folder / "program.mlir").write_text(text)
    workload = api.load(program, api.WorkloadOptions(inputs=inputs))
    workload = replace(workload, calls=workload.calls * calls)
    good = resolve(workload, api.Lane(driver="local-sync"))
    bad = good.replace(compiler=str(planting.compiler(folder, "bad.py", op)))
    right = run_lane(workload, good, api.Limits()).trial.results
    held = judge.expecting(workload, right, "the stock compiler")
    run = run_lane(held, bad, api.Limits())
    run.hold_to(held)
    return Failure(held, bad, api.Limits(), run.result.findings[0], good)


def lead_for(failure):
    with stopping.within(300):
        return find.wrong_op(failure)


@pytest.mark.gate
def test_it_is_named_in_a_called_function_and_not_with_a_sound_compiler(tmp_path):
    failure = failure_of(tmp_path, CHAIN, "stablehlo.add", X)
    lead = lead_for(failure)
    assert (lead.culprit.op, lead.source, lead.culprit.group) == ("stablehlo.add", "bad.py:7", [])
    assert lead.culprit.operands == ["4xf32=1 2 3 4", "4xf32=1 4 9 16"]
    assert "Against XLA" in lead.culprit.error
    # The ops after it have wrong operands, but are right for those.
    assert [bool(reading.error) for reading in lead.profile] == [False, False, True, False, False]

    sound = lead_for(replace(failure, lane=failure.good))
    assert (sound.culprit.op, [row.status for row in sound.evidence]) == (None, ["skip"])


@pytest.mark.parametrize(
    ("text", "op", "inputs", "iteration"),
    [
        pytest.param(WHILE, "stablehlo.add", X, 3, id="while", marks=pytest.mark.gate),
        *(
            pytest.param(*row, id=name, marks=pytest.mark.slow)
            for name, row in {
                "for": (FOR, "arith.addf", X, 1),
                "case": (CASE, "stablehlo.add", [*X, "i32=1"], None),
                "if": (IF, "stablehlo.add", [*X, "i1=0"], None),
                "scf-if": (SCF_IF, "arith.addf", [*X, "i1=1"], None),
                "torch-loop": (TORCH_LOOP, "torch.aten.add.Tensor", X, 0),
                "torch-if": (TORCH_IF, "torch.aten.add.Tensor", [*X, *X, "i1=1"], None),
                "onnx-loop": (ONNX_LOOP, "onnx.Add", [*X, "i64=3", "i1=1"], 0),
                "onnx-if": (ONNX_IF, "onnx.Add", [*X, "i1=1"], None),
            }.items()
        ),
    ],
)
def test_it_is_named_inside_a_loop_or_a_branch(tmp_path, text, op, inputs, iteration):
    lead = lead_for(failure_of(tmp_path, text, op, inputs))
    assert (lead.culprit.op, lead.source, lead.culprit.iteration) == (op, "bad.py:7", iteration)


@pytest.mark.gate
def test_it_is_named_in_the_call_that_spoils_the_state(tmp_path):
    failure = failure_of(tmp_path, STATE, "stablehlo.add", X, calls=2)
    lead = lead_for(failure)
    assert (failure.finding.call, lead.source) == (1, "bad.py:7")
    assert lead.summary.endswith("stablehlo.add, in call 1.")


@pytest.mark.slow
def test_a_good_lane_is_the_judge_where_there_is_no_reference(tmp_path):
    failure = failure_of(tmp_path, CHAIN, "stablehlo.add", X)
    lead = lead_for(replace(failure, workload=replace(failure.workload, reference=None)))
    assert lead.source == "bad.py:7"
    assert f"Against {failure.good.label}" in lead.culprit.error


@pytest.mark.slow
def test_it_is_named_where_only_some_values_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "_MOST_BYTES", 16)
    lead = lead_for(failure_of(tmp_path, CHAIN, "stablehlo.add", X))
    assert (lead.source, lead.culprit.group) == ("bad.py:7", [])


@pytest.mark.gate
def test_it_is_named_among_more_scalars_than_a_dispatch_can_return(tmp_path):
    S = "tensor<f32>"
    lines = [f"%v{n + 1} = stablehlo.add %v{n}, %v0 : {S} {BAD * (n == 30)}" for n in range(48)]
    text = "\n".join([f"func.func @main(%v0: {S}) -> {S} {{", *lines, f"return %v48 : {S} }}"])
    lead = lead_for(failure_of(tmp_path, text, "stablehlo.add", ["f32=1"]))
    assert (lead.source, lead.culprit.group) == ("bad.py:7", [])


def test_a_value_behind_a_barrier_depends_on_its_own_operand_alone(tmp_path):
    (program := tmp_path / "program.mlir").write_text(f"""
    func.func @main(%x: {T}) -> {T} {{
      %a = stablehlo.abs %x : {T}
      %b = stablehlo.negate %x : {T}
      %c:2 = stablehlo.optimization_barrier %a, %b : {T}, {T}
      return %c#1 : {T}
    }}""")
    workload = api.load(program, api.WorkloadOptions(inputs=X))
    function = Program.of(workload, api.Lane()).functions["main"]
    ops = function.ops_among(function.cone(function.returned).steps)
    assert [function.steps[at].place.op for at in ops] == ["stablehlo.negate"]


def triage_of_many_dispatches(tmp_path):
    """It adds its input 24 times, and the compiler subtracts it once."""
    lines = [
        f"%s{n} = stablehlo.add %v{n}, %v0 : {T} {BAD if n == 9 else ''}\n"
        f"%v{n + 1} = stablehlo.optimization_barrier %s{n} : {T}"
        for n in range(24)
    ]
    head = f"func.func @main(%v0: {T}) -> {T} {{"
    (program := tmp_path / "program.mlir").write_text(
        "\n".join([head, *lines, f"return %v24 : {T} }}"])
    )
    lane = api.Lane(compiler=str(planting.compiler(tmp_path, "bad.py", "stablehlo.add")))
    return api.triage(api.load(program, api.WorkloadOptions(inputs=X)), lane).verdict


@pytest.fixture
def reference_without_time(monkeypatch):
    """It runs out of time on the whole program, once the op search has had its turn."""
    real, searched = judge.find_excuse, threading.Event()
    search = find.wrong_op_alone

    def wrong_op_alone(*arguments, **more):
        try:
            return search(*arguments, **more)
        finally:
            searched.set()

    def find_excuse(setting, *more):
        if setting.workload.program.parent.parent.name == "program":
            return real(setting, *more)
        while not searched.wait(0.05):
            stopping.check_cancelled()
        raise stopping.OutOfTime("It did not finish")

    monkeypatch.setattr(find, "wrong_op_alone", wrong_op_alone)
    monkeypatch.setattr(judge, "find_excuse", find_excuse)


@pytest.mark.gate
@pytest.mark.usefixtures("reference_without_time")
def test_a_slight_difference_that_nothing_has_settled_is_undetermined(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "usable_memory", lambda: 1)
    verdict = triage_of_many_dispatches(tmp_path)
    assert (verdict.layer, verdict.next_step) == ("undetermined", "Raise --budget.")
    assert any("of memory" in gap for gap in verdict.not_checked)


@pytest.mark.gate
@pytest.mark.usefixtures("reference_without_time")
def test_in_a_large_program_the_op_settles_it_and_guesses_are_first_tried_on_that(tmp_path):
    verdict = triage_of_many_dispatches(tmp_path)
    assert verdict.layer == "compiler"
    assert (verdict.culprit.op, verdict.source) == ("stablehlo.add", "bad.py:7")
    assert "cut out around it fails too" in verdict.summary
    # What fails on the op is not tried on the program, and what passes there is.
    rows = {row.experiment: row.status for row in verdict.evidence}
    assert rows["debug partitioning, on the cut-out op"] == "fail"
    assert "debug partitioning" not in rows
    assert rows[verdict.workaround.removeprefix("use ")] == "pass"


def test_no_op_is_named_if_the_cut_before_it_says_nothing(tmp_path):
    (program := tmp_path / "program.mlir").write_text(CHAIN)
    workload = api.load(program, api.WorkloadOptions(inputs=X))
    error = api.Finding(kind="error", message="", signature="", call=0)

    def first_failing(before):
        def test(cut):
            return Outcome.SAME if "stablehlo.negate" in cut.program.read_text() else before

        return prefix.first_failing(Failure(workload, api.Lane(), api.Limits(), error), test)

    assert first_failing(Outcome.RIGHT).op == "stablehlo.negate"
    assert first_failing(Outcome.UNKNOWN) is None


@pytest.mark.gate
def test_only_a_result_that_its_type_explains_is_put_on_that(tmp_path):
    failure = failure_of(tmp_path, CHAIN, "stablehlo.add", X)
    with stopping.within(300):
        assert find.unexpected_op(failure).summary == ""
