import subprocess
import sys

import pytest
import safetensors.numpy

from ireeharness.errors import UsageError
from ireeharness.export import user
from ireeharness.frontends.load import load
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import values
from ireeharness.workload.options import WorkloadOptions

SOURCE = """\
import jax.numpy as jnp
from ireeharness.export import stateful_module

def scale(x, by):
    return x * by, jnp.sum(x)

def descend(state, target):
    return {"x": (state["x"] + target) / 2}, abs(state["x"] - target)

fit = stateful_module({"x": 0.0}, {"descend": (descend, [8.0])})
number = 3

def branch(x):
    return x if x > 0 else -x
"""


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "my model.py"
    path.write_bytes(b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode())
    return path


def test_a_function_is_traced_at_its_inputs(file):
    workload = load(f"{file}:scale", WorkloadOptions(inputs=["2xf32=1 2", "3"]))
    for results in (
        run_lane(workload, Lane(), Limits()).trial.results,
        workload.reference.results(workload),
    ):
        assert [value.spell() for value in results[0]] == ["2xf32=3 6", "f32=3"]
    assert [path.name for path in file.parent.iterdir()] == [file.name]


def test_a_module_trains_and_saves(cli, file):
    ran = cli("run", f"{file}:fit", "--steps=3", "--expected-output=f32=2", "--save=out")
    assert (ran.status, ran.lane["losses"]) == (0, [8, 4, 2])
    assert safetensors.numpy.load_file(file.parent / "out" / "state.safetensors") == {"x": 7}


def test_an_error_in_the_file_has_its_line_and_no_traceback(cli, file):
    ran = cli("run", f"{file}:branch", "--input=f32=1")
    assert ran.status == 2
    assert "my model.py:14 raised TracerBoolConversionError" in " ".join(ran.text.split())


@pytest.mark.parametrize(
    ("name", "inputs", "function", "message"),
    [
        ("missing", [], None, "does not define missing"),
        ("number", [], None, "has the type int"),
        ("scale", ["f32=1"], None, "missing 1 required"),
        ("scale", ["f32=1", "5000000000"], None, "does not fit in i32"),
        ("fit", ["2xf32=1"], None, r"takes \(f32\), and was given \(2xf32\)"),
        ("fit", [], "ascend", "It has descend"),
    ],
)
def test_mistakes_are_named(file, monkeypatch, name, inputs, function, message):
    for attribute in ("path", "argv"):
        monkeypatch.setattr(sys, attribute, list(getattr(sys, attribute)))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    with pytest.raises(UsageError, match=message):
        user.export(file, name, function, values.parse_all(inputs), file.parent)


def test_the_loader_needs_no_jax():
    code = "import sys, ireeharness.frontends.jax_file; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
