import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from ireeharness.errors import CannotTest, HarnessError, UsageError
from ireeharness.frontends.load import load
from ireeharness.frontends.onnx_import.convert import convert
from ireeharness.host import cache, extras
from ireeharness.reference.onnx import OnnxReference
from ireeharness.workload.options import WorkloadOptions
from ireeharness.workload.spec import Argument

pytestmark = pytest.mark.usefixtures("in_process")

LINEAR = "g (float[batch, 16] x) => (float[batch, 16] y) { y = MatMul(x, w) }"
WEIGHT = np.arange(256, dtype=np.float32).reshape(16, 16)
ONES = WorkloadOptions(inputs=["1x16xf32=1"])


def both_results(workload):
    """From the model, and from the MLIR that it was imported as."""
    references = workload.reference, OnnxReference()
    return [reference.results(workload)[0][0].array.tolist() for reference in references]


def edited(path, change):
    proto = onnx.load(path, load_external_data=False)
    change(proto)
    path.write_bytes(proto.SerializeToString())
    return path


@pytest.mark.parametrize("external", [False, True])
def test_weights_become_parameters_and_shapes_stay(model, external):
    text = "g (float[1, 16] x) => (float[4, 4] y) { p = MatMul(x, w) y = Reshape(p, shape) }"
    workload = load(model(text, external=external, w=WEIGHT, shape=[4, 4]), ONES)
    ((_, file),) = workload.parameters
    assert {key: a.tolist() for key, a in load_file(file).items()} == {"w": WEIGHT.tolist()}
    assert workload.program.stat().st_size < 2000
    assert both_results(workload) == [WEIGHT.sum(0).reshape(4, 4).tolist()] * 2


def test_weights_in_constant_nodes_and_branches_become_parameters_too(model):
    def plant(proto):
        then, otherwise = (attribute.g for attribute in proto.graph.node[0].attribute)
        then.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
        value = numpy_helper.from_array(-WEIGHT)
        otherwise.node.insert(0, helper.make_node("Constant", [], ["w"], value=value))

    text = """g (bool c, float[1, 16] x) => (float[1, 16] y) { y = If(c) <
        then_branch = a () => (float[1, 16] p) { p = MatMul(x, w) },
        else_branch = b () => (float[1, 16] q) { q = MatMul(x, w) }> }"""
    path = edited(model(text), plant)
    for flag, sign in (("i1=1", 1), ("i1=0", -1)):
        workload = load(path, WorkloadOptions(inputs=[flag, "1x16xf32=1"]))
        assert len(load_file(workload.parameters[0][1])) == 2
        assert both_results(workload) == [[(sign * WEIGHT.sum(0)).tolist()]] * 2


def test_the_signature_has_the_names_and_leaves_initializers_out(model):
    text = "g (float[batch, 16] x, float[16, 16] w, int64[?, 2] k) => (float[?, 16] y)"
    workload = load(model(f"{text} {{ y = MatMul(x, w) }}", w=WEIGHT))
    assert workload.signature == (
        Argument("x", ("batch", 16), "f32"),
        Argument("k", ("?", 2), "i64"),
    )
    assert workload.calls[0].result_names == ("y",)


def test_the_call_follows_the_options(model):
    path = model(LINEAR, w=WEIGHT)
    options = replace(ONES, steps=3, function="g", expected=["1x16xf32=2"])
    assert [(c.function, len(c.expected)) for c in load(path, options).calls] == [("g", 1)] * 3
    with pytest.raises(UsageError, match="no function other, only its graph g"):
        load(path, replace(options, function="other"))


def test_an_old_opset_is_upgraded_with_a_note(model):
    text = "g (float[1, 16] x) => (float[1, 1, 16] y) { y = Unsqueeze<axes = [0]>(x) }"
    workload = load(model(text, opset=9), ONES)
    assert "has opset 9" in workload.notes[0]
    assert "opset_version = 17" in workload.program.read_text()
    assert "model.onnx: node #0 with the output y (onnx.Unsqueeze)" in workload.program.read_text()
    assert both_results(workload) == [[[[1] * 16]]] * 2
    assert not load(model(LINEAR, w=WEIGHT), ONES).notes


def unnamed(proto):
    proto.graph.name = ""


def oddly_named(proto):
    proto.graph.name, proto.graph.node[0].name = 'a "b"/é', 'x"\\\n): y'
    proto.graph.initializer[0].name = proto.graph.node[0].input[1] = 'w::"é"\\'


def without_output_type(proto):
    proto.graph.output[0].ClearField("type")


def with_stale_shape(proto):
    proto.graph.value_info.append(helper.make_tensor_value_info("p", onnx.TensorProto.FLOAT, [7]))


def with_minus_one(proto):
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1


def out_of_order(proto):
    proto.graph.node.reverse()


@pytest.mark.parametrize(
    "quirk",
    [unnamed, oddly_named, without_output_type, with_stale_shape, with_minus_one, out_of_order],
)
def test_what_onnxruntime_tolerates_is_imported(model, quirk):
    text = "g (float[1, 16] x) => (float[1, 16] y) { p = MatMul(x, w) y = Neg(p) }"
    workload = load(edited(model(text, w=WEIGHT), quirk), ONES)
    assert both_results(workload) == [[(-WEIGHT.sum(0)).tolist()]] * 2


def test_a_local_function_is_inlined(model):
    text = """g (float[1, 16] x) => (float[1, 16] y) { y = own.Twice(x) }
        <domain: "own", opset_import: ["": 21]> Twice (a) => (b) { b = Add(a, a) }"""
    assert both_results(load(model(text), ONES)) == [[[2] * 16]] * 2


def test_the_import_is_cached_by_the_contents_of_the_model_and_its_data(model):
    path = model(LINEAR, external=True, w=WEIGHT)
    first = load(path, ONES)
    assert load(path, ONES).program == first.program
    (path.parent / "data").write_bytes((2 * WEIGHT).tobytes())
    assert both_results(load(path, ONES)) == [[(2 * WEIGHT.sum(0)).tolist()]] * 2


def test_the_model_is_the_reference_only_for_what_was_imported_from_it(model):
    workload = load(model("g (float[1, 16] x) => (float[1, 16] y) { y = Neg(x) }"), ONES)
    text = workload.program.read_text().replace('"onnx.Neg"', '"onnx.Abs"')
    changed = replace(workload, program=cache.store("tests", "changed.mlir", text.encode()))
    assert workload.reference.results(changed)[0][0].array.max() == 1
    # As if the importer had written that.
    original = workload.reference._original._replace(program=changed.program)
    assert OnnxReference(original).results(changed)[0][0].array.max() == -1


@pytest.mark.parametrize(
    ("file", "contents", "cause"),
    [
        ("model.onnx", b"", "not an ONNX model"),
        ("model.onnx", b"<html>Not found</html>", "not an ONNX model"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("data", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("data", bytes(100), "cut short: it has 100 bytes"),
        ("data", None, "data file .* does not exist"),
    ],
)
def test_a_damaged_file_is_a_usage_error(model, file, contents, cause):
    path = model(LINEAR, external=True, w=WEIGHT)
    (path.parent / file).unlink()
    if contents is not None:
        (path.parent / file).write_bytes(contents)
    with pytest.raises(UsageError, match=cause):
        load(path, ONES)


def test_data_must_be_in_the_models_folder(model):
    def move(proto):
        proto.graph.initializer[0].external_data[0].value = "../data"

    with pytest.raises(UsageError, match="not in the model's folder"):
        load(edited(model(LINEAR, external=True, w=WEIGHT), move), ONES)


@pytest.mark.parametrize("body", ["y = MatMul(x, x)", "y = Neg(nothing)", "y = Neg(y)"])
def test_an_invalid_model_is_a_usage_error(model, body):
    with pytest.raises(UsageError, match="not a valid ONNX model"):
        load(model(f"g (float[1, 16] x) => (float[1, 16] y) {{ {body} }}"), ONES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float[] x) => (float[] y) { y = Neg(x) }", "no known rank"),
        (
            "g (float[2] x) => (float[2] y) { s = Cast<to = 24>(x) y = Cast<to = 1>(s) }",
            "IREE's importer cannot import model.onnx: Unknown ONNX tensor element type",
        ),
    ],
)
def test_a_valid_model_that_iree_cannot_take_cannot_be_tested(model, text, cause):
    with pytest.raises(CannotTest, match=cause):
        load(model(text, opset=24))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }", "only tensors"),
        ("g (string[2] x) => (string[2] y) { y = Identity(x) }", "STRING elements"),
    ],
)
def test_a_model_that_cannot_be_called_is_still_imported_for_the_compiler(model, text, cause):
    workload = load(model(text, opset=24))
    assert isinstance(workload.input_error, CannotTest)
    assert cause in workload.input_error.cause
    assert "func.func" in workload.program.read_text()


def test_without_the_extra_it_says_so(model, monkeypatch):
    monkeypatch.setattr(extras, "is_installed", lambda _: False)
    with pytest.raises(CannotTest, match="needs the `onnx` extra"):
        load(model(LINEAR, w=WEIGHT))


def test_a_model_with_changed_bytes_is_imported_or_gets_an_error_of_ours(model, tmp_path):
    text = "g (float[n, 2] x) => (float[n, 2] y) { p = Add(x, w) y = Softmax<axis = 1>(p) }"
    path, generator = model(text, opset=11, w=np.float32([1, 2])), random.Random(0)
    whole, imported = path.read_bytes(), 0
    for _ in range(300):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.randrange(256)
        path.write_bytes(data)
        with suppress(HarnessError):
            convert(path, tmp_path, with_data=True)
            imported += 1
    assert 0 < imported < 300
