import resource
import subprocess
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from iree.compiler import ir

from ireeharness.errors import CannotTest, InputRefused, MachineTrouble
from ireeharness.frontends import onnx_file
from ireeharness.host import cache, releases, trouble
from ireeharness.reference.choice import reference_for
from ireeharness.reference.onnx import OnnxReference
from ireeharness.reference.onnx_child import arithmetic, kernels
from ireeharness.reference.onnx_child.mlir_values import Resources
from ireeharness.workload import NULL, Call, Workload, dtypes
from ireeharness.workload.options import WorkloadOptions

pytestmark = pytest.mark.usefixtures("in_process")

RESIZE = Path(__file__).parents[1] / "culprits" / "onnx-resize-floor.mlir"


@pytest.fixture(params=["model", "mlir"])
def workload(request, model, as_value):
    """A graph with its inputs, whose reference runs the model, or else the imported MLIR."""

    def make(text, *inputs, **more):
        loaded = onnx_file.load(str(model(text, **more)), WorkloadOptions())
        loaded = replace(loaded, calls=(Call(loaded.calls[0].function, (*map(as_value, inputs),)),))
        return loaded if request.param == "model" else replace(loaded, reference=OnnxReference())

    return make


@pytest.fixture
def excuse(as_value):
    def reason(workload, actual, result=0, demoted=()):
        found = workload.reference.excuse(workload, 0, result, as_value(actual), demoted)
        return found.reason if found else "wrong"

    return reason


@pytest.fixture
def mlir(as_value):
    def make(source, *inputs):
        path = cache.store("tests", "program.mlir", source.encode())
        call = Call("main", tuple(map(as_value, inputs)))
        return Workload("program", path, (call,), reference=reference_for(path))

    return make


def results(workload):
    return [v if v is NULL else v.array.tolist() for v in workload.reference.results(workload)[0]]


LOOP = """g (int64 n, float[2] x) => (float[2] y, float[?, 2] all) {
    yes = Constant<value = bool {1}>()
    y, all = Loop(n, yes, x) <body = b (int64 i, bool c, float[2] s)
        => (bool d, float[2] t, float[2] u) { d = Identity(c) t = Add(s, x) u = Neg(t) }> }"""
SCAN = """g (float[2] s, float[3, 2] x) => (float[2] y, float[3, 2] all) {
    y, all = Scan(s, x) <num_scan_inputs = 1, scan_input_directions = [1],
        body = b (float[2] a, float[2] e) => (float[2] t, float[2] u)
        { t = Add(a, e) u = Identity(t) }> }"""
SEQUENCE = """g (float[2] x) => (float[4] y) { n = Neg(x) s = SequenceConstruct(x, n)
    m = SequenceMap(s) <body = b (float[2] e) => (float[2] t) { t = Add(e, e) }>
    y = ConcatFromSequence<axis = 0>(m) }"""


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        (LOOP, ["i64=2", "2xf32=1,2"], [[3, 6], [[-2, -4], [-3, -6]]]),
        (LOOP, ["i64=0", "2xf32=1,2"], [[1, 2], []]),
        (SCAN, ["2xf32=0", "3x2xf32=1,2,3,4,5,6"], [[9, 12], [[5, 6], [8, 10], [9, 12]]]),
        (SEQUENCE, ["2xf32=1,2"], [[2, 4, -2, -4]]),
        (
            'g (float[2] x, float m) => (float[2] y) { y = Clip(x, "", m) }',
            ["2xf32=1,5", "f32=2"],
            [[1, 2]],
        ),
        ("g (uint8[2] x) => (float[2] y) { y = Cast<to = 1>(x) }", ["2xi8=1,-1"], [[1, 255]]),
        (
            "g (bfloat16[1] x, bfloat16[1] z) => (bfloat16[1] y) { s = Add(x, z) y = Sub(s, x) }",
            ["1xbf16=256", "1xbf16=1"],
            [[0]],
        ),
        (
            "g (float[2] x) => (float[2] y) { y = MeanVarianceNormalization<axes = [0]>(x) }",
            ["2xf32=1,3"],
            [[-1, 1]],
        ),
        ("g (float[1] x) => (float[1] y) { y = com.microsoft.QuickGelu(x) }", ["1xf32=64"], [[64]]),
    ],
)
def test_results(workload, text, inputs, expected):
    assert results(workload(text, *inputs)) == expected


def test_the_name_says_where_onnx_reference_stood_in(workload):
    made = workload("g (float[1] x) => (bfloat16[1] y) { y = Cast<to = 16>(x) }", "1xf32=257")
    assert results(made) == [[256]]
    assert made.reference.name == "onnxruntime (with onnx.reference for Cast)"
    made = workload("g (float[1] x) => (int32[1] y) { y = Cast<to = 6>(x) }", "1xf32=257")
    assert (results(made), made.reference.name) == ([[257]], "onnxruntime")


def test_text_and_bytecode_give_the_same(mlir, tmp_path):
    text = mlir(RESIZE.read_text(), "1x1x2x3xf32=1,2,3,4,5,6")
    bytecode = tmp_path / "resize.mlirbc"
    subprocess.run(
        [releases.get().tool("iree-opt"), RESIZE, "--emit-bytecode", "-o", bytecode], check=True
    )
    rows = [[1, 1, 1, 2, 2, 3]] * 3 + [[4, 4, 4, 5, 5, 6]]
    binary = replace(text, program=bytecode, reference=reference_for(bytecode))
    assert results(text) == results(binary) == [[[rows]]]


def test_intermediates_are_in_order_with_their_nodes(workload):
    made = workload(
        "g (float[1] x) => (float[1] y) { [first] n = Neg(x) y = Add(n, n) }", "1xf32=2"
    )
    steps = made.reference.intermediates(made, 0)
    assert [(step.op, step.source, step.value.spell()) for step in steps] == [
        ("onnx.Neg", "model.onnx: node first (onnx.Neg)", "1xf32=-2"),
        ("onnx.Add", "model.onnx: node #1 with the output y (onnx.Add)", "1xf32=-4"),
    ]


GATHER = "g (float[3] x, int64[1] i) => (float[1] y) { [pick] y = Gather(x, i) }"
RESHAPE = "g (float[6] x, int64[2] s) => (float[2, 3] y) { [pick] y = Reshape(x, s) }"


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        (GATHER, ["3xf32=1", "1xi64=-3"], ["3xf32=1", "1xi64=3"]),
        (
            GATHER.replace("Gather", "GatherElements"),
            ["3xf32=1", "1xi64=2"],
            ["3xf32=1", "1xi64=3"],
        ),
        (GATHER.replace("float", "bfloat16"), ["3xbf16=1", "1xi64=2"], ["3xbf16=1", "1xi64=-4"]),
        (RESHAPE, ["6xf32=1", "2xi64=2,-1"], ["6xf32=1", "2xi64=2,4"]),
        (RESHAPE, ["6xf32=1", "2xi64=2,3"], ["6xf32=1", "2xi64=3,2"]),
        (
            "g (int32[1] a, int32[1] b) => (int32[1] y) { [pick] y = Div(a, b) }",
            ["1xi32=1"] * 2,
            ["1xi32=1", "1xi32=0"],
        ),
        (
            "g (float[n] a, float[m] b) => (float[?] y) { [pick] y = Add(a, b) }",
            ["2xf32=1"] * 2,
            ["2xf32=1", "3xf32=1"],
        ),
    ],
)
def test_refused_inputs_name_the_node(workload, text, good, bad):
    assert results(workload(text, *good))
    with pytest.raises(InputRefused, match="these inputs at node pick") as refusal:
        results(workload(text, *bad))
    assert refusal.value.source.startswith("model.onnx: node pick (onnx.")
    assert ".cc:" not in refusal.value.cause


def test_a_refusal_in_plain_mlir_names_the_line(mlir):
    text = Path(__file__).with_name("reshape.mlir").read_text()
    made = mlir(text, "6xf32=1", "2xi64=4,4")
    with pytest.raises(InputRefused) as refusal:
        results(made)
    assert refusal.value.source == f"{made.program}:2"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = own.Mystery(x)", "can run node .*onnx.Mystery"),
        (
            "i = Constant<value = int64[1] {5}>() c = Constant<value = float[1] {1}>() "
            "p = Gather(c, i) y = Add(x, p)",
            "the program itself",
        ),
        (  # no value of x would do
            "p = Constant<value = int64[2] {3, 0}>() "
            'w = Pad<mode = "reflect">(x, p) y = ReduceMax(w)',
            "the program itself",
        ),
    ],
)
def test_what_is_not_the_inputs_doing_is_no_refusal(workload, body, cause):
    with pytest.raises(CannotTest, match=cause) as error:
        results(workload(f"g (float[1] x) => (float[1] y) {{ {body} }}", "1xf32=1"))
    assert not isinstance(error.value, InputRefused)


def test_an_op_of_another_dialect_is_named(mlir):
    text = RESIZE.read_text().replace("  return", "  %n = torch.constant.int 1\n  return")
    with pytest.raises(CannotTest, match=r"cannot run torch\.constant\.int"):
        results(mlir(text, "1x1x2x3xf32=1"))


BRANCH = """then_branch = a () => (float[2] p) { p = %s(x) },
    else_branch = b () => (float[2] q) { q = Neg(x) }"""


@pytest.mark.parametrize(
    ("body", "is_random"),
    [
        ("r = RandomUniform<shape = [2]>() y = Add(r, x)", True),
        ("y = RandomNormalLike(x)", True),
        ("y = Bernoulli(x)", True),
        ("y = Dropout(x, half, yes)", True),
        ("no = Not(yes) y = Dropout(x, half, no)", False),
        ("r = RandomNormalLike(x) s = Shape(r) y = Reshape(x, s)", False),
        (f"y = If(yes) <{BRANCH % 'RandomUniformLike'}>", True),
        (f"no = Not(yes) y = If(no) <{BRANCH % 'RandomUniformLike'}>", False),
        (f"r = RandomUniformLike(half) c = Less(r, half) y = If(c) <{BRANCH % 'Abs'}>", True),
    ],
)
def test_only_what_depends_on_a_random_op_goes_unchecked(workload, excuse, body, is_random):
    text = (
        f"g (float[2] x, float half, bool yes) => (float[2] y, float[2] z) {{ {body} z = Neg(x) }}"
    )
    made = workload(text, "2xf32=0.5", "f32=0.5", "i1=1")
    first, second = results(made)
    assert (first is NULL, second) == (is_random, [-0.5, -0.5])
    assert ("random" in excuse(made, "2xf32=77")) == is_random
    assert excuse(made, "2xf32=77", result=1) == "wrong"


@pytest.mark.parametrize(
    ("kind", "dtype", "count"),
    [
        ("float", np.float32, 1 << 18),
        ("float16", np.float16, 4096),
        ("bfloat16", ml_dtypes.bfloat16, 300),
    ],
)
def test_a_sum_may_be_taken_term_by_term_but_not_lose_half(workload, excuse, kind, dtype, count):
    terms = np.full(count, 0.1, dtype)
    made = workload(f"g ({kind}[{count}] x) => ({kind}[1] y) {{ y = ReduceSum(x) }}", terms)
    assert "Rounding" in excuse(made, np.add.accumulate(terms)[-1:])
    assert excuse(made, np.array([-0.1 * count], dtype)) == "wrong"


@pytest.mark.parametrize(
    ("kind", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)]
)
def test_narrow_floats_may_round_anywhere_but_not_drop_a_term(workload, excuse, kind, dtype):
    x, w = np.random.default_rng(0).normal(size=(2, 32, 32)).astype(dtype)
    text = "g (T x, T w) => (T y) { p = MatMul(x, w) y = Mul(p, p) }".replace(
        "T", f"{kind}[32, 32]"
    )
    made = workload(text, x, w)
    halves = sum((x[:, k, None] * w[None, k] for k in np.argsort(w[:, 0].astype("f"))), dtype(0))
    assert "Rounding" in excuse(made, halves * halves)
    short = x[:, 1:].astype("f") @ w[1:].astype("f")
    assert excuse(made, (short * short).astype(dtype)) == "wrong"


def test_a_tie_that_onnx_decides_has_no_excuse(workload, excuse):
    made = workload(
        "g (float[2] x) => (float[2] y) { s = Add(x, x) y = Round(s) }", "2xf32=0.25,1.25"
    )
    assert "agrees" in excuse(made, "2xf32=0,2")
    assert excuse(made, "2xf32=1,3") == "wrong"


@pytest.mark.parametrize(
    ("text", "inputs", "legal", "wrong", "cause"),
    [
        (
            "g (float[2] x) => (int8[2] y) { y = Cast<to = 3>(x) }",
            ["2xf32=1,300"],
            "2xi8=1,7",
            "2xi8=2,7",
            "cannot hold",
        ),
        (
            'g (uint8[2] x, uint8[2] n) => (uint8[2] y) { y = BitShift<direction = "LEFT">(x, n) }',
            ["2xui8=1", "2xui8=1,9"],
            "2xui8=2,77",
            "2xui8=3,77",
            "shift",
        ),
        (
            "g (float[2] x, int64[2] i, float[2] u) => (float[2] y) "
            "{ y = ScatterElements(x, i, u) }",
            ["2xf32=0", "2xi64=1,1", "2xf32=3,4"],
            "2xf32=0,3",
            "2xf32=3,4",
            "index twice",
        ),
        (
            "g (float[2] x, float[2] z) => (float[2] y) { y = Max(x, z) }",
            ["2xf32=nan,1", "2xf32=5,2"],
            "2xf32=5,2",
            "2xf32=6,2",
            "NaN",
        ),
        (
            "g (float[1, 1, 4] x) => (int64[1, 1, 2] i) "
            "{ y, i = MaxPool<kernel_shape = [2], strides = [2]>(x) }",
            ["1x1x4xf32=1,1,2,3"],
            "1x1x2xi64=1,3",
            "1x1x2xi64=0,2",
            "equal maxima",
        ),
    ],
)
def test_what_onnx_leaves_open(workload, excuse, text, inputs, legal, wrong, cause):
    made = workload(text, *inputs)
    assert cause in excuse(made, legal)
    assert excuse(made, wrong) == "wrong"


@pytest.mark.parametrize(("is_sorted", "reason"), [(0, "does not sort"), (1, "wrong")])
def test_the_order_of_top_k_is_open_only_if_it_does_not_sort(workload, excuse, is_sorted, reason):
    text = f"g (float[4] x) => (float[3] y) {{ y, i = TopK<sorted = {is_sorted}>(x, k) }}"
    made = workload(text, "4xf32=1,2,3,4", k=[3])
    assert reason in excuse(made, np.float32(results(made)[0][::-1]))
    assert excuse(made, "3xf32=1,3,4") == "wrong"


@pytest.mark.parametrize(
    ("name", "body", "x", "narrow"),
    [
        ("f64", "d = Cast<to = 11>(x) s = Add(d, big) t = Sub(s, big) y = Cast<to = 1>(t)", 1, 0),
        ("i64", "d = Cast<to = 7>(x) s = Mul(d, d) y = Cast<to = 1>(s)", 65536, 0),
    ],
)
def test_demotion_excuses_only_where_the_compiler_demotes(workload, excuse, name, body, x, narrow):
    made = workload(f"g (float[1] x) => (float[1] y) {{ {body} }}", f"1xf32={x}", big=[1e9])
    assert f"demotes {name}" in excuse(made, f"1xf32={narrow}", demoted=[name])
    assert excuse(made, f"1xf32={narrow}") == "wrong"


def test_agreeing_with_either_engine_is_no_fault(workload, excuse, monkeypatch):
    monkeypatch.setattr(kernels, "on_runtime", lambda _, operands: [operands[0] + 1000])
    made = workload("g (float[2] x) => (float[2] disputed) { disputed = Neg(x) }", "2xf32=1,2")
    assert "IREE agrees with onnx.reference" in excuse(made, "2xf32=-1,-2")
    assert excuse(made, "2xf32=-1,2") == "wrong"


@st.composite
def constants(draw):
    name = draw(
        st.sampled_from(["i1", "si8", "ui16", "si64", "f16", "bf16", "f32", "f64", "f8E5M2"])
    )
    dtype, shape = (
        dtypes.to_numpy(name),
        draw(arrays.array_shapes(min_dims=0, max_side=12, max_dims=2)),
    )
    bits = draw(arrays.arrays(bool if name == "i1" else f"u{dtype.itemsize}", shape))
    return name, bits.view(dtype)


@settings(max_examples=60)
@given(constants())
def test_a_constant_is_read_with_every_bit(constant):
    name, array = constant
    kind = f"tensor<{'x'.join([*map(str, array.shape), name])}>"
    data = array.tobytes().hex()
    dense = str(array.tolist()).lower() if name == "i1" else f'"0x{data}"'
    blobs = f'{{-# dialect_resources: {{ builtin: {{ "a b": "0x08000000{data}" }} }} #-}}'
    attributes = f'x.a = dense<{dense}> : {kind}, x.b = dense_resource<"a b"> : {kind}'
    with ir.Context():
        module = ir.Module.parse(f"module attributes {{{attributes}}} {{}} {blobs}")
        for key in ("x.a", "x.b"):
            read = Resources(module).array(module.operation.attributes[key])
            assert (read.dtype, read.shape, read.tobytes()) == (
                array.dtype,
                array.shape,
                array.tobytes(),
            )


def test_a_sum_that_stalls_excuses_what_is_between_and_nothing_beyond(workload, excuse):
    text = "g (float16[1, 1, 112, 112] x) => (float16[1, 1, 1, 1] y) { y = GlobalAveragePool(x) }"
    pooled = workload(text, np.random.default_rng(0).uniform(0, 2, (1, 1, 112, 112)).astype("f2"))
    wrong = [excuse(pooled, f"1x1x1x1xf16={mean}") == "wrong" for mean in (0, 0.6, 1.02, 2)]
    assert wrong == [True, False, False, True]


def test_what_lies_between_two_tied_indices_is_wrong(workload, excuse):
    tied = workload("g (float[5] x) => (int64[1] y) { y = ArgMax(x) }", "5xf32=5,0,-9,0,5")
    assert excuse(tied, "1xi64=2") == "wrong"


def test_zeros_do_not_pass_for_small_probabilities(workload, excuse):
    text = "g (bfloat16[1000] x) => (bfloat16[1000] y) { y = Softmax(x) }"
    even = workload(text, "1000xbf16=1")
    assert excuse(even, "1000xbf16=0") == "wrong"
    assert excuse(even, "1000xbf16=0.00101") != "wrong"


def test_a_model_that_is_edited_during_the_run_is_no_reference(model, as_value):
    text = "g (float[1] x) => (float[1] y) {{ y = {}(x) }}"
    loaded = onnx_file.load(str(model(text.format("Relu"))), WorkloadOptions(inputs=["1xf32=1"]))
    model(text.format("Neg"))
    with pytest.raises(MachineTrouble, match="changed during the run"):
        results(loaded)


def test_an_experiment_that_met_a_limit_is_not_remembered_as_done(workload, monkeypatch, tmp_path):
    def short_of_memory(*_):
        with pytest.raises(MemoryError) as refused:
            np.empty(1 << 60, np.uint8)
        raise kernels.Unable(str(refused.value))

    monkeypatch.setenv("IREEHARNESS_CACHE", str(tmp_path / "cache"))
    text = "g (float[1] x) => (float[1] y) { y = Add(x, x) }"
    first = workload(text, "1xf32=2")
    with monkeypatch.context() as patch:
        patch.setattr(trouble, "_limit", {resource.RLIMIT_AS: 1 << 40}.get)
        patch.setattr(arithmetic.Exact, "compute", short_of_memory)
        with pytest.raises(MachineTrouble, match="ulimit -v"):
            first.reference.exact_results(first)
    later = workload(text, "1xf32=2")
    assert later.reference.exact_results(later)[0][0].array == [4]
