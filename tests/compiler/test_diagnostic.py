"""Reading the compiler's diagnostics."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.compiler.diagnostic import first_error, lasting_phrases
from ireeharness.compiler.ir.sources import user_source

ILLEGAL = "failed to legalize operation 'torch.operator' that was explicitly marked illegal"


def refusing(op, value=0):
    node = f"m.onnx: node a\\22b (onnx.{op})"
    printed = f'%{value} = "torch.operator"(%arg0) <{{name = "onnx.{op}"}}> : (f32) -> f32'
    return (
        f'<unknown>:0: error: loc("{node}"): {ILLEGAL}: {printed}\n'
        f'<unknown>:0: note: loc("{node}"): see current operation: {printed}\n'
    )


def test_an_onnx_op_is_named_with_its_node():
    error = first_error(refusing("Swish"))
    assert error.op == "onnx.Swish"
    assert user_source(error.places) == 'm.onnx: node a"b (onnx.Swish)'


def test_the_gist_tells_ops_apart_but_not_programs():
    assert first_error(refusing("Swish")).gist == first_error(refusing("Swish", 71)).gist
    assert first_error(refusing("Swish")).gist != first_error(refusing("Pad")).gist


def test_the_users_line_is_found_among_the_callers():
    error = first_error(
        "/v/site-packages/jax/lax.py:9:1: error: 'stablehlo.sort' op is odd\n"
        "my model.py:41:8: note: called from\n"
        "other.py:3:1: error: a later one\n"
        "later.py:1:1: note: called from\n"
    )
    assert (error.op, user_source(error.places)) == ("stablehlo.sort", "my model.py:41")


def test_warnings_and_the_users_own_text_are_not_the_error():
    error = first_error(
        "a.mlir:1:1: warning: this may be an error\n"
        "error: a comment of the user's\n"
        "  ^\n"
        "iree-lld: error: undefined symbol: log10f\n"
        "a.mlir:4:14: error: failed to link executable\n"
    )
    assert (error.text, error.by_linker, error.places) == ("undefined symbol: log10f", True, ())


@pytest.mark.parametrize(("output", "text"), [("", "it gave no reason"), ("\nno\nway", "no")])
def test_output_without_an_error_still_gives_a_reason(output, text):
    assert first_error(output).text == text


sizes = st.lists(st.integers(0, 10**6), min_size=1, max_size=4)


def mismatch(shape, number, element="f32"):
    dimensions = "".join(f"{size}x" for size in shape)
    kind = f"tensor<{dimensions}{element}>"
    return f"'a.b' op operand #{number} of f_dispatch_{number} is {kind}, not {shape}"


@given(sizes, sizes, st.integers(0, 99))
def test_sizes_and_numbers_are_no_part_of_the_gist(shape, other, number):
    def gist(*how):
        return first_error(f"a.mlir:{number + 1}:2: error: {mismatch(*how)}").gist

    assert gist(shape, 0) == gist(other, number) != gist(other, number, "i8")
    phrases = lasting_phrases(mismatch(shape, 0))
    assert phrases
    assert all(phrase in mismatch(other, number) for phrase in phrases)


@given(st.lists(st.sampled_from([*'\n"^:() %1', "error: ", "note: ", "loc(", "\\"])).map("".join))
def test_any_output_can_be_read(output):
    assert "\n" not in first_error(output).gist


@given(st.permutations([(2, "constant"), (3, "divide"), (4, "sqrt")]))
def test_the_order_in_which_a_pass_refuses_several_ops_does_not_matter(ops):
    said = (
        f"a.mlir:{line}:8: error: 'hlo.{op}' op : illegal op still exists\n" for line, op in ops
    )
    error = first_error("".join(said) + "a.mlir:1:1: error: 'hlo.abs' op is another matter")
    assert (error.op, error.places) == ("hlo.divide", (("a.mlir", 3),))
