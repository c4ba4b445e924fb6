from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.commands.triage import culprit
from ireeharness.compiler.ir.sources import Sources
from ireeharness.frontends.load import load
from ireeharness.results import Verdict, nodes
from ireeharness.results.report import Culprit

DUMP = """\
func.func @fused(%arg0: !stream.binding, %arg1: !stream.binding) {
  %c0 = arith.constant 0 : index loc(#loc3)
  %0 = stream.binding.subspan %arg0[%c0] : !stream.binding loc(#loc1)
  %1 = tensor.extract %0[%c0] : tensor<4xf32> loc(#loc1)
  %2 = arith.negf %1 : f32 loc(#loc2)
} loc(#loc2)
func.func @alone(%arg0: !stream.binding) {
  %c0 = arith.constant 0 : index loc(#loc1)
  %1 = math.sqrt %0 : f32 loc(#loc3)
} loc(#loc3)
func.func @shared(%arg0: !stream.binding) {
  %1 = math.sqrt %0 : f32 loc(#loc3)
} loc(#loc3)
stream.cmd.dispatch @a::@shared {
} loc(#loc3)
stream.cmd.dispatch @a::@shared {
} loc(#loc4)
#loc1 = loc("m.onnx: node a\\22b (onnx.Gather)")
#loc2 = loc("m.onnx: node n (onnx.Neg)")
#loc3 = loc("m.onnx: node s (onnx.Sqrt)")
#loc4 = loc("m.onnx: node t (onnx.Sqrt)")
"""


def test_one_node_is_named_only_where_no_other_can_be_meant():
    source = Sources(DUMP.splitlines(), Path("model.mlir")).line_of
    assert nodes.parse(source("alone")) == ("m.onnx", "s", "onnx.Sqrt")
    assert nodes.parse(source("fused", binding=0)) == ("m.onnx", 'a"b', "onnx.Gather")
    assert source("fused") == 'm.onnx: one of the nodes a"b (onnx.Gather), n (onnx.Neg)'
    assert source("shared") == "m.onnx: one of the nodes s (onnx.Sqrt), t (onnx.Sqrt)"


@given(st.lists(st.text(min_size=1), min_size=1, max_size=9))
def test_any_name_is_read_back_and_several_are_never_taken_for_one(names):
    listed = [nodes.Node("a b.onnx", name, "onnx.Add") for name in names]
    source = nodes.one_of(listed)
    assert nodes.model_of(source) == "a b.onnx"
    assert nodes.parse(source) == (listed[0] if len(listed) == 1 else None)


def test_a_line_is_no_node():
    assert (nodes.parse("model.onnx.mlir:4"), nodes.model_of("model.onnx.mlir:4")) == (None, None)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("layer", "kind", "body", "is_named"),
    [
        ("compiler", "wrong-result", "[n] y = Neg(x)", True),
        ("compiler", "wrong-result", "t = Transpose(x) [n] y = Neg(t)", False),
        ("kernel", "out-of-bounds", "t = Transpose(x) [n] y = Neg(t)", True),
        ("scheduler", "crash", "[n] y = Neg(x)", False),
    ],
)
def test_the_culprit_is_a_node_only_if_that_is_shown(model, layer, kind, body, is_named):
    workload = load(model(f"g (float[2, 2] x) => (float[2, 2] y) {{ {body} }}"))
    verdict = Verdict(layer=layer, kind=kind, source="model.onnx: node n (onnx.Neg)")
    expected = Culprit(op="onnx.Neg", node="n") if is_named else None
    culprit.name_node(verdict, workload)
    assert verdict.culprit == expected
