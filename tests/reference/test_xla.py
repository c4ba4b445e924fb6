import tomllib
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from ireeharness.errors import CannotTest
from ireeharness.host import child, releases, stopping
from ireeharness.reference.child import bench
from ireeharness.reference.job import Job
from ireeharness.reference.xla import XlaReference
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Call, ResultOf, SameAs, Workload, values
from ireeharness.workload.compare import compare

HERE = Path(__file__).parent

ADD = """module @m { func.func @plus(%a: tensor<2xui32>, %b: tensor<2xui32>) -> tensor<2xui32> {
  %c = stablehlo.add %a, %b : tensor<2xui32>
  return %c : tensor<2xui32>
} }"""


def here(workload):
    """What `XlaReference.results` does, without the seconds that a child takes to start."""
    with bench.opened(Job.of(workload)) as opened:
        return bench.results(opened)


@pytest.mark.parametrize(
    "name",
    ["suffix-scan", "threefry-binding-range", "vmvx-sub-fold", "loop-memory-growth"],
)
def test_known_answers(case, name):
    workload, (right,) = case(name)
    assert compare(here(workload)[0][0], right, exact=True) is None


def test_calls_pass_results_on_in_a_child(program):
    workload = program(ADD, "2xi32=-1 3", "2xi32=2", function="plus")
    again = Call("m.plus", (ResultOf(0), SameAs(0)))
    results = XlaReference().results(replace(workload, calls=(*workload.calls, again)))
    assert [results[call][0].spell() for call in (0, 1)] == ["2xui32=1 5", "2xui32=2 10"]


def test_intermediates_come_with_their_ops_and_lines(program):
    lines = ["func.func @main(%a: tensor<i32>) -> tensor<i32> {"]
    lines += ["%b = stablehlo.add %a, %a : tensor<i32>", "%c = arith.muli %b, %b : tensor<i32>"]
    workload = program("\n".join([*lines, "return %c : tensor<i32> }"]), "i32=3")
    assert [(op, at, v.spell()) for op, at, v in XlaReference().intermediates(workload, 0)] == [
        ("stablehlo.add", f"{workload.program}:2", "i32=6"),
        ("arith.muli", f"{workload.program}:3", "i32=36"),
    ]


def test_bytecode_of_both_kinds(program, tmp_path):
    workload = program(ADD, "2xi32=1", "2xi32=2", function="plus")
    ours, portable = tmp_path / "iree.mlirbc", tmp_path / "portable.mlirbc"
    child.run([releases.get().tool("iree-opt"), workload.program, "--emit-bytecode", "-o", ours])
    assert here(replace(workload, program=ours))[0][0].spell() == "2xui32=3 3"
    exported = jax.export.export(jax.jit(jnp.negative))(np.ones(2, np.float32))
    portable.write_bytes(exported.mlir_module_serialized)
    call = Call("main", (values.parse("2xf32=1 2"),))
    assert here(Workload("portable", portable, (call,)))[0][0].spell() == "2xf32=-1 -2"


def test_dynamic_shapes(program):
    source = """func.func @main(%a: tensor<?xf32>) -> tensor<?xf32> {
      %b = stablehlo.multiply %a, %a : tensor<?xf32>
      return %b : tensor<?xf32>
    }"""
    assert here(program(source, "3xf32=1 2 3"))[0][0].spell() == "3xf32=1 4 9"


def test_globals_last_from_call_to_call(program, tmp_path):
    source = """
    util.global private @rate = #flow.parameter.named<"a"::"rate"> : tensor<2xf32>
    util.global private mutable @total = dense<[1.0, 2.0]> : tensor<2xf32>
    func.func @main() -> tensor<2xf32> {
      %rate = util.global.load @rate : tensor<2xf32>
      %old = util.global.load @total : tensor<2xf32>
      %new = stablehlo.multiply %old, %rate : tensor<2xf32>
      util.global.store %new, @total : tensor<2xf32>
      %stored = util.global.load @total : tensor<2xf32>
      return %stored : tensor<2xf32>
    }"""
    file = tmp_path / "p.safetensors"
    safetensors.numpy.save_file({"rate": np.array([2, 3], np.float32)}, file)
    workload = replace(program(source), calls=(Call("main"),) * 2, parameters=(("a", file),))
    assert here(workload)[1][0].spell() == "2xf32=4 18"


def test_translated_dialects_agree_with_iree():
    table = tomllib.loads((HERE / "dialects.toml").read_text())
    calls = tuple(Call(name, tuple(values.parse_all(inputs))) for name, inputs in table.items())
    workload = Workload("dialects", HERE / "dialects.mlir", calls)
    theirs, ours = run_lane(workload, Lane(), Limits()).trial.results, here(workload)
    assert len(theirs) == len(calls)
    for index, call in enumerate(calls):
        for got, due in zip(ours[index], theirs[index], strict=True):
            assert compare(got, due) is None, call.function


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("%r = tensor.empty() : tensor<2xf32>", "no one right result"),
        ("%r = flow.tensor.clone %x : tensor<2xf32>", r"flow\.tensor\.clone"),
        ("%r = nonsense", "XLA cannot run"),
    ],
)
def test_what_has_no_answer_is_refused(program, body, reason):
    head = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32>"
    with pytest.raises(CannotTest, match=reason):
        here(program(f"{head} {{\n{body}\nreturn %r : tensor<2xf32>\n}}", "2xf32=1"))


def test_an_endless_program_is_given_up(program, monkeypatch):
    def spin(x):
        return jax.lax.while_loop(lambda x: x > 0, lambda x: jnp.cos(x), x)

    reference, workload, waits = XlaReference(), program(spin, "f32=1"), []
    monkeypatch.setattr(
        stopping, "within", lambda s, real=stopping.within: waits.append(s) or real(s)
    )
    for _ in range(2):
        with pytest.raises(CannotTest, match="did not finish"):
            reference.results(workload, seconds=1)
    assert waits == [1, 0]  # the same wait is not spent twice
