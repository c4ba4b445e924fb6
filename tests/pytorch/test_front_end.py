"""Exports models and runs them eagerly, in this process wherever a child would add nothing."""

import pickle
import pkgutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ireeharness.errors import CannotTest, InputRefused, UsageError
from ireeharness.export import source
from ireeharness.frontends import python_file, torch_file
from ireeharness.frontends.load import load
from ireeharness.reference import base, tensors
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import NULL, Value
from ireeharness.workload.compare import compare
from ireeharness.workload.options import WorkloadOptions

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]

FILE = Path(__file__).parent / "programs" / "assorted.py"


@pytest.fixture(autouse=True)
def _without_children(monkeypatch):
    """Each call imports the user's file anew, as a child would."""

    def call(target, /, **arguments):
        source.imported.cache_clear()
        return pickle.loads(pickle.dumps(pkgutil.resolve_name(target)(**arguments)))

    for module in (python_file, torch_file):
        monkeypatch.setattr(module, "call_in_child", call)
    monkeypatch.setattr(base, "call_in_warm_child", call)
    for attribute in ("path", "argv"):
        monkeypatch.setattr(sys, attribute, list(getattr(sys, attribute)))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)


def exported(name, *inputs, file=FILE, **options):
    """As the front end gives it, with the inputs that are yet to be made holding ones."""
    return python_file.load(f"{file}:{name}", WorkloadOptions(inputs=inputs, **options))


def eager(workload, call=0):
    return workload.reference.results(workload)[call]


def line_of(text):
    return next(n for n, line in enumerate(FILE.read_text().splitlines(), 1) if text in line)


def same(first, second):
    return all(compare(a, b) is None for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize(
    ("name", "dims", "types"),
    [
        ("Encoder", {"sequence": 5}, ["1x5xi64", "1x5xi64"]),
        ("Digits", {"batch": 3}, ["3x1x28x28xf32"]),
        ("Towers", {}, ["1x3x16x24xf32", "1x16xi64"]),
        ("narrow", {}, ["1x4xbf16"]),
        ("training", {}, ["1x2x16xf32"]),
        ("project", {}, ["1x6xf32"]),
        ("recurrent", {}, ["2x1x3xf32"]),
        ("make", {}, ["2x3xf32"]),
    ],
)
def test_arguments_are_found_and_the_export_agrees_with_eager(asked, name, dims, types):
    workload = exported(name, dims=dims)
    inputs, has_examples = workload.calls[0].inputs, name in ("recurrent", "make")
    assert [(value.type, value.is_random) for value in inputs] == [
        (kind, not has_examples) for kind in types
    ]
    assert ("example_inputs" if has_examples else types[0]) in " ".join(workload.notes)
    assert same(eager(workload), asked(workload).results())


@pytest.mark.parametrize(
    ("name", "inputs", "stored"),
    [
        ("Encoder", ["1x2xi64=3 9", "1x2xi64=1"], [{"embed.weight", "kept"}]),
        ("narrow", ["1x4xbf16=1 2 3 4"], [{"weight", "bias"}]),
        ("double", ["1x4xf64=1 2 3 4"], []),
    ],
)
def test_iree_and_pytorch_get_the_same_weights(name, inputs, stored):
    workload = exported(name, *inputs)
    assert [set(tensors.header(file)) for _, file in workload.parameters] == stored
    assert same(run_lane(workload, Lane(), Limits()).trial.results[0], eager(workload))


def test_a_file_exports_to_the_same_place_unless_the_seed_changes():
    first, again, other = (exported("narrow", seed=seed).parameters for seed in (0, 0, 1))
    assert first == again != other


def test_a_changed_input_is_a_result_and_a_bare_number_a_constant(asked):
    workload = exported("scale", "2xf32=1 2", "3", steps=2)
    for results in (eager(workload, 1), asked(workload).results(1)):
        assert [value.spell() for value in results] == ["f32=9", "2xf32=3 6"]
    assert "changes x in place" in " ".join(workload.notes)


def test_buffers_last_from_step_to_step_and_the_last_is_checked(asked):
    workload = exported("track", "2x2xf32=10", steps=2, expected=["2xf32=1.9"])
    assert [bool(call.expected) for call in workload.calls] == [False, True]
    assert same(eager(workload, 1), workload.calls[1].expected)
    assert same(asked(workload).results(1), workload.calls[1].expected)
    assert "training mode" in " ".join(workload.notes)


def test_only_a_random_result_goes_unchecked():
    random, fixed = eager(exported("noisy", "2xf32=1"))
    assert (random, fixed.spell()) == (NULL, "2xf32=2 2")


def test_a_bad_index_exports_and_is_refused_at_the_innermost_line(asked):
    workload = exported("lookup", "2xi64=0 6")
    for run in (lambda: eager(workload), asked(workload).results):
        with pytest.raises(InputRefused) as refusal:
            run()
        assert refusal.value.source == f"{FILE}:{line_of('embedding(index')}"


def test_another_program_is_not_held_to_the_model(tmp_path):
    workload, edited = exported("scale", "2xf32=1 2", "3"), tmp_path / "edited.mlir"
    edited.write_text(workload.program.read_text().replace("aten.mul.Scalar", "aten.div.Scalar"))
    assert eager(replace(workload, program=edited))[0].spell() == "f32=1"


def test_rounding_is_told_from_a_fault_where_an_op_cannot_run(monkeypatch):
    from ireeharness.reference.torch_child import aten

    workload = exported("project", "1x6xf32")
    monkeypatch.setattr(aten, "find", lambda _: None)
    with pytest.raises(CannotTest, match="PyTorch cannot run"):
        workload.reference.intermediates(workload, 0)
    call = workload.calls[0]
    table = tensors.parameter(workload.parameters, "model", "TABLE", (6, 3), np.float32)
    # These inputs cancel in the first result, which leaves only their rounding errors.
    cancelling = np.float32([[table[1, 0], -table[0, 0], 0, 0, 0, 0]]) * np.float32(1e5)
    workload = replace(workload, calls=(replace(call, inputs=(Value.of(cancelling),)),))
    right, unit = eager(workload)[0].array, abs(cancelling[0, 0] * table[0, 0]) * 2.0**-24
    for error, excused in ((unit, True), (100 * unit + 0.01, False)):
        actual = Value.of(right + np.float32([error, 0, 0]))
        assert bool(workload.reference.excuse(workload, 0, 0, actual, ())) == excused


@pytest.mark.parametrize(
    ("name", "inputs", "dims", "error", "message"),
    [
        ("Wide", [], {}, UsageError, "needs arguments: width"),
        ("TABLE", [], {}, UsageError, "has the type Tensor"),
        ("scale", [], {}, UsageError, "No value can be made up for by"),
        ("scale", ["2xf32"], {}, UsageError, r"takes \(x, by\), and was given 1 input"),
        ("project", ["1x5xf32"], {}, UsageError, f"py:{line_of('x @ TABLE')} raised RuntimeError"),
        ("narrow", ["1x4xf32"], {}, UsageError, r"does not run on \(1x4xf32\)"),
        ("narrow", [], {"height": 3}, UsageError, "no dimension height. They have batch"),
        ("cube", [], {}, UsageError, "No inputs were found.*--input 1x3x224x224xf32=random"),
        ("count", [], {}, UsageError, "returns no tensor"),
        ("branch", [], {}, CannotTest, f"cannot export .*py:{line_of('x.sum() > 0')} raised"),
    ],
)
def test_mistakes_are_named(name, inputs, dims, error, message):
    with pytest.raises(error, match=message):
        exported(name, *inputs, dims=dims)


def test_each_object_of_a_file_goes_to_its_own_framework(tmp_path):
    file = tmp_path / "both.py"
    file.write_text(
        "import jax.numpy as jnp, torch\n"
        "def _sine(x): return torch.sin(x)\n"
        "def theirs(x): return _sine(x)\n"
        "def ours(x): return jnp.sin(x)\n"
    )
    workloads = [exported(name, "2xf32=1", file=file) for name in ("theirs", "ours")]
    assert [workload.reference.name for workload in workloads] == ["PyTorch", "JAX"]


def test_a_saved_program_keeps_its_examples_and_dynamic_dimensions(tmp_path):
    import torch

    file, rows = tmp_path / "table.pt2", torch.export.Dim("rows")
    example = (torch.tensor([1, 2, 3]),)
    program = torch.export.export(torch.nn.Embedding(5, 2), example, dynamic_shapes=[{0: rows}])
    torch.export.save(program, file)
    assert torch_file.load(file, WorkloadOptions()).calls[0].inputs[0].spell() == "3xi64=1 2 3"
    workload = load(file, WorkloadOptions(dims={"batch": 7}))
    (result,) = run_lane(workload, Lane(), Limits()).trial.results[0]
    assert result.type == "7x2xf32"
    assert same([result], eager(workload))
    with pytest.raises(InputRefused):
        eager(torch_file.load(file, WorkloadOptions(inputs=["2xi64=5"])))
    with pytest.raises(UsageError, match=r"takes \(batchxi64\), and was given \(2xf32\)"):
        torch_file.load(file, WorkloadOptions(inputs=["2xf32"]))
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(UsageError, match="cannot read table"):
        torch_file.load(file, WorkloadOptions())
