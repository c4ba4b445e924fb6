"""The reference for MLIR in the torch dialect."""

import resource
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from ireeharness.errors import CannotTest, InputRefused, MachineTrouble
from ireeharness.host import child, releases, trouble
from ireeharness.reference.job import Job

pytestmark = pytest.mark.torch

CONSTANTS = """
  %0 = torch.constant.int 0
  %1 = torch.constant.int 1
  %2 = torch.constant.int 2
  %none = torch.constant.none
  %false = torch.constant.bool false
  %true = torch.constant.bool true
"""
INT, BOOL, NONE = "!torch.int", "!torch.bool", "!torch.none"


def tensor(text):
    *sizes, element = text.split("x")
    return f"!torch.vtensor<[{','.join(sizes)}],{element}>"


def function(arguments, results, body):
    """The arguments are %a, %b and %c, and the results %r0, %r1 and so on. Its body is line 9."""
    named = ", ".join(f"%{name}: {tensor(t)}" for name, t in zip("abc", arguments, strict=False))
    types = ", ".join(map(tensor, results))
    returned = ", ".join(f"%r{n}" for n in range(len(results)))
    head = f"func.func @main({named}) -> ({types}) {{"
    return f"{head}{CONSTANTS}\n{body}\nreturn {returned} : {types}\n}}"


def op(name, arguments, results, *constants, before=""):
    """A function of one op, whose operands are the arguments and then pairs of value and type."""
    operands = [(f"%{n}", tensor(t)) for n, t in zip("abc", arguments, strict=False)]
    names, types = (", ".join(part) for part in zip(*operands, *constants, strict=True))
    left = ", ".join(f"%r{n}" for n in range(len(results)))
    right = ", ".join(map(tensor, results))
    line = f'{left} = torch.operator "torch.{name}"({names}) : ({types}) -> ({right})'
    return function(arguments, results, f"{before} {line}")


def test_control_flow_lists_calls_and_mutable_tensors(mlir):
    v, t = tensor("2xf32"), "!torch.tensor<[2],f32>"
    source = f"""
    func.func private @twice(%x: {v}) -> {v} {{
      %2 = torch.constant.int 2
      %y = torch.aten.mul.Scalar %x, %2 : {v}, {INT} -> {v}
      return %y : {v}
    }}
    func.func @main(%a: {t}, %n: {INT}) -> ({v}, {v}, {INT}) {{ {CONSTANTS}
      %start = torch.copy.to_vtensor %a : {v}
      %end = torch.prim.Loop %n, %true, init(%start) {{
      ^bb0(%i: {INT}, %x: {v}):
        %first = torch.aten.eq.int %i, %0 : {INT}, {INT} -> {BOOL}
        %y = torch.prim.If %first -> ({v}) {{
          %z = torch.aten.neg %x : {v} -> {v}
          torch.prim.If.yield %z : {v}
        }} else {{
          %z = func.call @twice(%x) : ({v}) -> {v}
          torch.prim.If.yield %z : {v}
        }}
        torch.prim.Loop.condition %true, iter(%y : {v})
      }} : ({INT}, {BOOL}, {v}) -> {v}
      torch.overwrite.tensor.contents %end overwrites %a : {v}, {t}
      %same = torch.aten.add_.Scalar %a, %1, %1 : {t}, {INT}, {INT} -> {t}
      %after = torch.copy.to_vtensor %a : {v}
      %sizes = torch.aten.size %end : {v} -> !torch.list<int>
      %size = torch.aten.__getitem__.t %sizes, %0 : !torch.list<int>, {INT} -> {INT}
      return %start, %after, %size : {v}, {v}, {INT}
    }}"""
    assert mlir(source, "2xf32=1 2", "3").spelled() == ["2xf32=1 2", "2xf32=-3 -7", "2"]


def test_globals_parameters_and_resources_in_text_and_bytecode(mlir, asked, tmp_path):
    v = tensor("2xbf16")
    source = f"""
    util.global private mutable @total = #flow.parameter.named<"m"::"a b"> : tensor<2xbf16>
    func.func @main() -> {v} {{
      %old = util.global.load @total : tensor<2xbf16>
      %x = torch_c.from_builtin_tensor %old : tensor<2xbf16> -> {v}
      %by = torch.vtensor.literal(dense_resource<"the factor"> : tensor<2xbf16>) : {v}
      %y = torch.aten.mul.Tensor %x, %by : {v}, {v} -> {v}
      %new = torch_c.to_builtin_tensor %y : {v} -> tensor<2xbf16>
      util.global.store %new, @total : tensor<2xbf16>
      return %y : {v}
    }}
    {{-# dialect_resources: {{ builtin: {{ "the factor": "0x0200000000404040" }} }} #-}}"""
    file, bytecode = tmp_path / "p.safetensors", tmp_path / "p.mlirbc"
    safetensors.numpy.save_file({"a b": np.array([1, -1], ml_dtypes.bfloat16)}, file)
    text = mlir(source, steps=2, parameters=(("m", file),))
    iree_opt = releases.get().tool("iree-opt")
    child.run([iree_opt, text.workload.program, "--emit-bytecode", "-o", bytecode])
    for program in (text, asked(replace(text.workload, program=bytecode))):
        assert program.spelled(0) + program.spelled(1) == ["2xbf16=2 -3", "2xbf16=4 -9"]


ELEMENTS = {
    **{"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "si64": np.int64},
    **{"ui8": np.uint8, "f8E5M2": ml_dtypes.float8_e5m2},
}


@settings(max_examples=60)
@given(st.sampled_from(sorted(ELEMENTS)), st.sampled_from([1, 2, 101]), st.integers(0, 99))
def test_a_literal_keeps_its_bits_however_it_is_printed(element, size, seed):
    from iree.compiler import ir

    from ireeharness.reference.torch_child import arrays, literals

    random, dtype = np.random.default_rng(seed), np.dtype(ELEMENTS[element])
    data = random.bytes(dtype.itemsize * size) if seed % 3 else random.bytes(dtype.itemsize) * size
    with ir.Context():
        attribute = ir.Attribute.parse(f'dense<"0x{data.hex()}"> : tensor<{size}x{element}>')
        assert arrays.to_array(literals.read(attribute, None, ())).tobytes() == data


def test_a_literal_of_bools(mlir):
    body = f"%r0 = torch.vtensor.literal(dense<[true, false]> : tensor<2xi1>) : {tensor('2xi1')}"
    assert mlir(function([], ["2xi1"], body)).spelled() == ["2xi1=1 0"]


def test_intermediates_come_with_their_ops_and_lines(mlir):
    v = tensor("2xf32")
    body = f"""%b = torch.aten.neg %a : {v} -> {v}
      %r0 = torch.aten.relu %b : {v} -> {v} loc(callsite("/site-packages/a.py":1:0 at "m.py":7:0))
    """
    traced = mlir(function(["2xf32"], ["2xf32"], body), "2xf32=1 -2").trace()
    assert [(name, at, value.spell()) for name, at, value in traced] == [
        ("torch.aten.neg", "-:9", "2xf32=-1 2"),
        ("torch.aten.relu", "m.py:7", "2xf32=0 2"),
    ]


@pytest.mark.parametrize(("training", "first"), [("%true", "(null)"), ("%false", "64xf32=-1")])
def test_only_what_depends_on_a_random_op_goes_unchecked(mlir, training, first):
    v = tensor("64xf32")
    body = f"""%p = torch.constant.float 0.5
      %b = torch.aten.dropout %a, %p, {training} : {v}, !torch.float, {BOOL} -> {v}
      %r0 = torch.aten.neg %b : {v} -> {v}
      %r1 = torch.aten.relu %a : {v} -> {v}"""
    program = mlir(function(["64xf32"], ["64xf32"] * 2, body), "64xf32=1")
    assert [" ".join(text.split()[:1]) for text in program.spelled()] == [first, "64xf32=1"]
    assert bool(program.excuse("64xf32=7")) == (training == "%true")
    assert program.excuse("64xf32=7", result=1) is None


SELECT = op("aten.take", ["3xf32", "1xsi64"], ["1xf32"])
ADD = op("aten.add.Tensor", ["?xf32", "?xf32"], ["?xf32"], ("%1", INT))
DIVIDE = op("aten.floor_divide", ["1xsi32", "1xsi32"], ["1xsi32"])


@pytest.mark.parametrize(
    ("source", "first", "good", "bad"),
    [
        (SELECT, "3xf32=1", "1xi64=2", "1xi64=3"),
        (ADD, "3xf32=1", "3xf32=1", "2xf32=1"),
        (DIVIDE, "1xi32=1", "1xi32=1", "1xi32=0"),
    ],
    ids=["index", "shape", "divisor"],
)
def test_refused_inputs_name_the_line(mlir, source, first, good, bad):
    assert mlir(source, first, good).results()
    program = mlir(source, first, bad)
    with pytest.raises(InputRefused) as refusal:
        program.results()
    assert refusal.value.source == f"{program.workload.program}:9"


def test_dimensions_that_share_a_symbol_must_be_equal(mlir):
    v = tensor("?xf32")
    bind = "torch.bind_symbolic_shape {}, [%n], affine_map<()[s0] -> (s0)> : " + v
    body = f"""%n = torch.symbolic_int "n" {{min_val = 2, max_val = 4}} : {INT}
      {bind.format("%a")}  {bind.format("%b")}
      %r0 = torch.aten.mul.Tensor %a, %b : {v}, {v} -> {v}"""
    source = function(["?xf32"] * 2, ["?xf32"], body)
    assert mlir(source, "1xf32=2", "1xf32=3").spelled() == ["1xf32=6"]
    for inputs, reason in ((["3xf32", "1xf32"], "3 and 1"), (["5xf32"] * 2, "between 2 and 4")):
        with pytest.raises(InputRefused, match=reason):
            mlir(source, *inputs).results()


@pytest.mark.parametrize(
    ("name", "argument"),
    [("aten.no_such_op", "2xf32"), ("aten.bitwise_not", "2xf32"), ("aten.gelu", "?xsi32")],
)
def test_an_op_that_cannot_run_is_named_and_blames_no_input(mlir, name, argument):
    with pytest.raises(CannotTest, match=f"cannot run torch.{name}") as error:
        mlir(op(name, [argument], [argument]), argument.replace("?", "2")).results()
    assert not isinstance(error.value, InputRefused)


def test_a_constant_index_out_of_range_blames_no_input(mlir):
    v, i = tensor("3xf32"), tensor("1xsi64")
    body = f"""%i = torch.vtensor.literal(dense<3> : tensor<1xsi64>) : {i}
      %r0 = torch.aten.index_select %a, %0, %i : {v}, {INT}, {i} -> {tensor("1xf32")}"""
    with pytest.raises(CannotTest) as error:
        mlir(function(["3xf32"], ["1xf32"], body), "3xf32=1").results()
    assert not isinstance(error.value, InputRefused)


@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
def test_a_product_may_round_otherwise_but_not_lose_a_term(mlir, element):
    random, dtype = np.random.default_rng(0), ELEMENTS[element]
    a, b = (random.normal(0, 30, shape).astype(dtype) for shape in ((16, 24), (24, 16)))
    source = op("aten.mm", [f"16x24x{element}", f"24x16x{element}"], [f"16x16x{element}"])
    program, terms = mlir(source, a, b), [a[:, k, None] * b[k] for k in range(24)]
    assert program.excuse(sum(terms[1:], terms[0]))
    assert program.excuse(sum(terms[2:], terms[1])) is None


def test_a_long_sum_may_drift_but_not_stick(mlir):
    source = op("aten.sum", ["?xf32"], ["f32"], ("%none", NONE))
    terms = np.full(1 << 18, 0.1, np.float32)
    assert "Rounding" in mlir(source, terms).excuse(np.cumsum(terms)[-1])
    assert mlir(source.replace("f32", "f16"), "4096xf16=1").excuse("f16=2048") is None


def test_a_norm_of_nearly_equal_numbers_is_uncertain_and_no_other(mlir):
    shape = f"%s = torch.prim.ListConstruct %2 : ({INT}) -> !torch.list<int>"
    shape += " %eps = torch.constant.float 1.0"
    rest = ("%s", "!torch.list<int>"), *[("%none", NONE)] * 2, ("%eps", "!torch.float")
    source = op("aten.layer_norm", ["2xf32"], ["2xf32"], *rest, ("%true", BOOL), before=shape)
    for inputs, excused in (("2xf32=10000.1 10001.1", True), ("2xf32=0.1 1.1", False)):
        assert bool(mlir(source, inputs).excuse("2xf32=-0.4478 0.4466")) == excused


def test_a_conversion_may_round_either_way_and_no_further(mlir):
    half = "%half = torch.constant.int 5"
    source = op("prims.convert_element_type", ["f32"], ["f16"], ("%half", INT), before=half)
    from ireeharness.reference.torch_child import bench, precision

    program = mlir(source, "f32=2049")
    with bench.opened(Job.of(program.workload)) as opened:
        runs = opened.outcomes(precision.Noisy, (), 9)
    assert {float(run[0][0]) for run in runs} == {2048, 2050}
    assert program.excuse("f16=2060") is None


def test_an_experiment_that_met_a_limit_is_not_remembered_as_done(mlir, monkeypatch, tmp_path):
    import torch

    from ireeharness.reference.torch_child import precision

    monkeypatch.setenv("IREEHARNESS_CACHE", str(tmp_path / "cache"))
    program = mlir(op("aten.floor_divide", ["f32", "f32"], ["f32"]), "f32=1", "f32=0.1")
    with monkeypatch.context() as patch:
        patch.setattr(trouble, "_limit", {resource.RLIMIT_AS: 1 << 40}.get)
        patch.setattr(precision.Widened, "run", lambda *_: torch.empty(1 << 58))
        with pytest.raises(MachineTrouble, match="ulimit -v"):
            program.excuse("f32=10")
    assert "Rounding" in program.excuse("f32=10")


def test_a_quotient_may_round_up_before_its_floor(mlir):
    source = op("aten.floor_divide", ["f32", "f32"], ["f32"])
    assert "Rounding" in mlir(source, "f32=1", "f32=0.1").excuse("f32=10")
    assert mlir(source, "f32=1", "f32=0.3").excuse("f32=4") is None


@pytest.mark.parametrize(
    ("element", "inputs", "actual"),
    [("f64", "f64=1e30", "f32=inf"), ("si64", "i64=65536", "i32=0")],
)
def test_demotion_excuses_only_where_the_compiler_demotes(mlir, element, inputs, actual):
    program = mlir(op("aten.square", [element], [element]), inputs)
    assert "demotes" in program.excuse(actual, demoted=[element[-3:]])
    assert program.excuse(actual) is None


SORTING = ["4xf32"], ["4xf32", "4xsi64"], ("%0", INT), ("%false", BOOL)
PUT = function(
    ["2xf32", "3xsi64", "3xf32"],
    ["2xf32"],
    f"""%at = torch.prim.ListConstruct %b : ({tensor("3xsi64")}) -> !torch.list<vtensor>
    %r0 = torch.aten.index_put %a, %at, %c, %false
      : {tensor("2xf32")}, !torch.list<vtensor>, {tensor("3xf32")}, {BOOL} -> {tensor("2xf32")}""",
)
CAST = op("prims.convert_element_type", ["2xf32"], ["2xsi16"], ("%2", INT))
EMPTY = function(
    ["2xf32"],
    ["2xf32"],
    f"""%e = torch.operator "torch.aten.empty_like"(%a) : ({tensor("2xf32")}) -> {tensor("2xf32")}
    %r0 = torch.aten.mul.Tensor %e, %a : {tensor("2xf32")}, {tensor("2xf32")} -> {tensor("2xf32")}
    """,
)
TINY = op("aten.div.Tensor", ["2xf32", "2xf32"], ["2xf32"])


@pytest.mark.parametrize(
    ("source", "inputs", "result", "legal", "wrong"),
    [
        (op("aten.sort", *SORTING), ["4xf32=5 1 5 0"], 1, "4xi64=3 1 2 0", "4xi64=1 3 0 2"),
        (op("aten.sort", *SORTING), ["4xf32=5 1 5 0"], 1, "4xi64=3 1 2 0", "4xi64=3 1 2 2"),
        (PUT, ["2xf32=0", "3xi64=0 0 1", "3xf32=1 2 3"], 0, "2xf32=1 3", "2xf32=3 3"),
        (CAST, ["2xf32=1e9 2.5"], 0, "2xi16=77 2", "2xi16=77 3"),
        (EMPTY, ["2xf32=1 0"], 0, "2xf32=77 0", "2xf32=77 1"),
        (TINY, ["2xf32=1e-39 1", "2xf32=1e-37 1"], 0, "2xf32=0 1", "2xf32=0 0"),
    ],
    ids=["ties", "a lost index", "duplicates", "overflow", "empty", "denormals"],
)
def test_only_what_pytorch_leaves_open_is_excused(mlir, source, inputs, result, legal, wrong):
    program = mlir(source, *inputs)
    assert program.excuse(legal, result).startswith(("PyTorch leaves open", "The result depends"))
    assert program.excuse(wrong, result) is None


def test_argmax_must_take_the_first_of_a_tie(mlir):
    source = op("aten.argmax", ["3xf32"], ["si64"], ("%0", INT), ("%false", BOOL))
    assert mlir(source, "3xf32=1 2 2").spelled() == ["i64=1"]
    assert mlir(source, "3xf32=1 2 2").excuse("i64=2") is None
