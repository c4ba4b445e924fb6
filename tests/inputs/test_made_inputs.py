"""Inputs that are made from a signature must be valid, and the same for the same seed."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness import api
from ireeharness.compiler.compile import compile_workload
from ireeharness.frontends.inputs import declarations, elements, types, uses
from ireeharness.frontends.inputs.needs import Need
from ireeharness.host import releases
from ireeharness.workload import dtypes
from ireeharness.workload.spec import Argument
from tests.races.known import ONE_WORKER

HERE = Path(__file__).parent
COMPILER = releases.get().tool("iree-compile")
ONNX = (
    "attributes {torch.onnx_meta.ir_version = 9 : si64, torch.onnx_meta.opset_version = 19 : si64}"
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a program's text, and reads its signature without the time that a child takes."""
    monkeypatch.setattr(
        declarations, "call_in_warm_child", lambda _, **given: uses.declare(**given)
    )

    def loaded(text, **options):
        (path := tmp_path / "program.mlir").write_text(text)
        return api.load(path, api.WorkloadOptions(**options))

    return loaded


def arrays(workload):
    assert workload.input_error is None, workload.input_error
    return [value.array for value in workload.calls[0].inputs]


def vtensor(spelled):
    *dims, element = spelled.split("x")
    return f"!torch.vtensor<[{','.join(dims)}],{element}>"


def onnx(op, inputs, result, attributes=""):
    kinds, result = [vtensor(spelled) for spelled in inputs], vtensor(result)
    names = [f"%a{number}" for number in range(len(kinds))]
    arguments = ", ".join(f"{name}: {kind}" for name, kind in zip(names, kinds, strict=True))
    operands, typed = ", ".join(names), f"({', '.join(kinds)}) -> {result}"
    return f"""func.func @main({arguments}) -> {result} {ONNX} {{
  %r = torch.operator "onnx.{op}"({operands}) {{{attributes}}} : {typed}
  return %r : {result}
}}"""


def test_indices_stay_inside_their_table_and_cover_it(load):
    text = (HERE / "lookup.mlir").read_text()
    rows = np.concatenate([arrays(load(text, seed=seed))[1] for seed in range(50)])
    assert 0 <= rows.min() < 10
    assert 90 <= rows.max() < 100
    assert load(text).doubt is None


def test_a_seed_decides_the_inputs(load):
    text = (HERE / "lookup.mlir").read_text()
    first, again, other = (arrays(load(text, seed=seed))[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert "--seed 1: input0 100x32xf32, input1 4xi64" in load(text, seed=1).notes[0]


def test_given_and_made_inputs_mix(load):
    text = (HERE / "lookup.mlir").read_text()
    table, rows = arrays(load(text, inputs=["100x32xf32=2", "random"]))
    assert (table == 2).all()
    assert np.array_equal(rows, arrays(load(text, inputs=["random", "4xi64=random"]))[1])
    assert np.array_equal(rows, arrays(load(text, inputs=["random"]))[1])


def test_tokens_masks_and_symbols_of_a_torch_program(load):
    workload = load((HERE / "encoder.mlir").read_text(), dims={"s0": 3})
    tokens, mask, table = arrays(workload)
    assert (tokens.shape, mask.shape, table.shape) == ((3, 6), (3, 6), (5, 4))
    assert set(tokens.flat) <= set(range(5))
    assert (mask[:, 0] == 1).all()
    assert (mask[:, -1] == 0).all()


@pytest.mark.parametrize(
    ("op", "inputs", "result", "attributes", "due"),
    [
        ("Reshape", ["3x4xf32", "2xsi64"], "2x6xf32", "", [2, 6]),
        ("Reshape", ["3x4xf32", "2xsi64"], "?x3xf32", "", [4, 3]),
        ("Expand", ["3x1xf32", "3xsi64"], "2x3x5xf32", "", [2, 3, 5]),
        ("Tile", ["2x3xf32", "2xsi64"], "4x9xf32", "", [2, 3]),
        ("Pad", ["2x3xf32", "4xsi64"], "2x6xf32", "", [0, 1, 0, 2]),
        # Only the reference can tell that these axes give the declared shape.
        ("ReduceSum", ["2x3xf32", "1xsi64"], "2x1xf32", "torch.onnx.keepdims = 1 : si64", [1]),
    ],
)
def test_a_shape_is_the_declared_one(load, op, inputs, result, attributes, due):
    assert arrays(load(onnx(op, inputs, result, attributes)))[1].tolist() == due


@pytest.mark.gate
def test_a_shape_that_cannot_be_found_is_asked_for_once_the_compiler_has_had_its_turn(
    load, tmp_path
):
    workload = load(onnx("Slice", ["9xf32", "1xsi64", "1xsi64"], "8xf32"))
    (compiler := tmp_path / "iree-compile").write_text(
        f'#!/bin/sh\ncase "$*" in *module.vmfb) kill -SEGV $$;; esac\nexec "{COMPILER}" "$@"\n'
    )
    compiler.chmod(0o755)
    assert api.run(workload, api.Lane(compiler=str(compiler))).status == "fail"
    with pytest.raises(api.UsageError, match=r"No valid inputs.*input1: 1xi64.*--input"):
        api.run(workload)


def test_operands_keep_to_their_domains(load):
    assert arrays(load(onnx("Log", ["99xf32"], "99xf32")))[0].min() > 0
    assert arrays(load(onnx("Acosh", ["99xf16"], "99xf16")))[0].min() > 1
    assert arrays(load(onnx("Exp", ["99xf32"], "99xf32")))[0].min() < 0
    assert arrays(load(onnx("Div", ["99xsi32", "99xsi32"], "99xsi32")))[1].min() > 0
    scatter = onnx("ScatterND", ["9xf32", "8x1xsi64", "8xf32"], "9xf32")
    assert len(set(arrays(load(scatter))[1].flat) & set(range(9))) == 8


MATMUL = """func.func @main(%a: tensor<?x?xf32>, %b: tensor<7x3xf32>, %c: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<7x3xf32>) outs(%c : tensor<?x3xf32>) -> tensor<?x3xf32>
  return %r : tensor<?x3xf32>
}"""  # noqa: E501


def test_dynamic_sizes_fit_the_static_ones_and_can_be_set(load):
    workload = load(MATMUL, dims={"input0.0": 5, "input2.0": 5})
    assert [array.shape for array in arrays(workload)] == [(5, 7), (7, 3), (5, 3)]
    assert "--dim input0.1=7" in workload.notes[0]
    with pytest.raises(api.UsageError, match=r"Did you mean input0\.1"):
        load(MATMUL, dims={"inpt0.1": 5})
    assert "over 1 TiB" in str(load(MATMUL, dims={"input0.0": 10**12}).input_error)


def test_a_wrong_count_is_refused_before_the_compiler_runs(load):
    workload = load(MATMUL, inputs=["4x7xf32=1"])
    unreadable = api.Lane(compile_flags=("--iree-nonsense",))
    with pytest.raises(api.UsageError, match=r"given 1.*\(input0: \?x\?xf32, input1: 7x3xf32,"):
        api.run(workload, unreadable)


def test_a_module_gets_its_inputs_from_its_declaration():
    (module,) = compile_workload(api.load(HERE / "lookup.mlir"), api.Lane(), api.Limits()).modules
    workload = api.load(module)
    assert arrays(workload)[1].tolist() == [0] * 4  # its tables cannot be seen
    assert api.run(workload).status == "pass"


def test_a_demoted_signature_gets_demoted_inputs(load):
    text = "func.func @main(%x: tensor<3xf64>) -> tensor<3xf64> {\n  return %x : tensor<3xf64>\n}"
    assert api.run(load(text)).status == "pass"


@pytest.mark.gate
def test_a_fault_of_doubtful_inputs_is_not_put_on_iree(cli):
    """No integer near zero is a valid index here, and nothing says so to us."""
    made = cli("triage", HERE / "offset-lookup.mlir", "--budget=120", ONE_WORKER)
    assert made.report["verdict"]["layer"] == "undetermined", made.stdout
    assert "may be invalid" in made.report["verdict"]["summary"]


@given(
    st.lists(st.integers(0, 4), max_size=3).map(tuple),
    st.sampled_from(["i8", "ui8", "i32", "i64"]),
    st.integers(1, 300),
    st.booleans(),
    st.integers(0, 99),
)
def test_indices_are_in_range_in_any_type(shape, dtype, below, unique, seed):
    need = Need(below=below, unique=unique)
    drawn = elements.draw(shape, dtype, need, "varied", np.random.default_rng(seed))
    assert (drawn.shape, drawn.dtype) == (shape, dtypes.to_numpy(dtype))
    assert all(0 <= index < below for index in drawn.reshape(-1).tolist())
    assert not unique or drawn.size > below or len(set(drawn.flat)) == drawn.size


@given(
    st.lists(st.integers(0, 10**6) | st.just("?"), max_size=4),
    st.sampled_from(["i1", "i64", "ui8", "bf16", "f8E5M2"]),
)
def test_types_are_read_in_both_dialects(dims, dtype):
    sizes = list(map(str, dims))
    for text in (f"tensor<{'x'.join([*sizes, dtype])}>", vtensor("x".join([*sizes, dtype]))):
        assert types.read(text) == Argument("", tuple(dims), dtype)


@pytest.mark.parametrize("text", ["tensor<*xf32>", "tensor<4xi4>", "!hal.buffer", "!torch.vtensor"])
def test_other_types_are_not_guessed_at(text):
    assert types.read(text) is None
