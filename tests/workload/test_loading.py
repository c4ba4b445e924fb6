from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness import units
from ireeharness.compiler.compile import compile_workload
from ireeharness.errors import UsageError
from ireeharness.frontends.load import load
from ireeharness.results import Lane, Limits
from ireeharness.workload import ResultOf, SameAs, toml_file, vmfb
from ireeharness.workload.options import WorkloadOptions

COUNTER = Path(__file__).parent.parent / "run" / "counter.toml"


def written(tmp_path, calls):
    (tmp_path / "p.mlir").write_text("func.func @f() { return }")
    (tmp_path / "w.toml").write_text(f'program = "p.mlir"\n{calls}')
    return tmp_path / "w.toml"


def test_repeats_unroll_and_feed_results_back():
    calls = load(COUNTER).calls
    assert [call.function for call in calls] == ["bump"] * 3 + ["double"] * 2 + ["add"]
    assert calls[3].inputs[0].spell() == "2xf32=1 2"
    assert calls[4].inputs == (ResultOf(3, 0),)
    assert calls[5].inputs == (ResultOf(4, 0), SameAs(0))
    assert [bool(call.expected) for call in calls] == [False, False, True, False, False, True]


@pytest.mark.parametrize(("steps", "checked"), [(2, []), (5, [2])])
def test_other_steps_drop_what_is_no_longer_expected(steps, checked):
    calls = load(COUNTER, WorkloadOptions(steps=steps)).calls
    assert len(calls) == steps + 3
    assert [index for index, call in enumerate(calls) if call.expected] == checked


@pytest.mark.parametrize(
    ("calls", "cause"),
    [
        ("[[calls]", "not valid TOML"),
        ("", "missing required field `calls`"),
        ('[[calls]]\nfunction = "f"\ninput = []', "unknown field `input`"),
        ('version = 2\n[[calls]]\nfunction = "f"', "format version 2"),
        ('[[calls]]\nfunction = "f"\nrepeat = 1000000000', "limits are 1 and 100,000"),
        ('[[calls]]\nfunction = "f"\ninputs = ["2xf32=1,2,3"]', "In the call of f"),
        ('[[calls]]\nfunction = "f"\ninputs = [{result_of = "g"}]', "a call's name"),
        ('[[calls]]\nfunction = "f"\ninputs = [{result_of = "f"}]', "has run by then"),
        ('[[calls]]\nfunction = "f"\ninputs = ["${n}xf32"]', "has no value"),
    ],
)
def test_bad_workload_files(tmp_path, calls, cause):
    with pytest.raises(UsageError, match=cause):
        load(written(tmp_path, calls))


@given(st.data())
def test_a_mangled_workload_file_parses_or_is_refused(data):
    text = COUNTER.read_text()
    at = data.draw(st.integers(0, len(text)))
    mangled = text[:at] + data.draw(st.text(max_size=3)) + text[at + data.draw(st.integers(0, 9)) :]
    try:
        told = toml_file.parse(mangled, COUNTER).calls
    except UsageError as error:
        told = COUNTER.name in error.cause
    assert told


def test_params_fill_inputs_and_the_program(tmp_path):
    (tmp_path / "p.mlir").write_text("func.func @f(%x: tensor<${n}xf32>) { return }")
    workload = load(tmp_path / "p.mlir", WorkloadOptions(inputs=["${n}xf32"], params={"n": "7"}))
    assert "tensor<7xf32>" in workload.program.read_text()
    assert (workload.calls[0].function, workload.calls[0].inputs[0].type) == ("f", "7xf32")


@pytest.fixture(scope="module")
def module():
    return compile_workload(load(COUNTER), Lane(), Limits()).modules[0]


def test_a_module_s_contents(module):
    contents = vmfb.read(module)
    assert contents.backends == ("llvm-cpu",)
    assert (contents.functions["add"].arguments, contents.functions["add"].results) == ("rr", "r")


@given(st.data())
def test_a_damaged_module_is_read_or_refused(module, tmp_path_factory, data):
    content = bytearray(module.read_bytes())
    for _ in range(data.draw(st.integers(1, 6))):
        content[data.draw(st.integers(-200, 1500))] = data.draw(st.integers(0, 255))
    (path := tmp_path_factory.getbasetemp() / "damaged.vmfb").write_bytes(content)
    try:
        told = isinstance(vmfb.read(path), vmfb.Module)
    except UsageError as error:
        told = "damaged.vmfb" in error.cause
    assert told


def test_units():
    assert [units.parse_size(t) for t in ("4G", "2GB", "1.5 MiB")] == [4 << 30, 2e9, 3 << 19]
    assert [units.parse_duration(t) for t in ("90", "5m", ".5h")] == [90, 300, 1800]
    with pytest.raises(UsageError, match="not a size"):
        units.parse_size("lots")
