import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from ireeharness.errors import UsageError
from ireeharness.export import Parameter, Zeros, stateful_module
from ireeharness.export.interpreter import Interpreter
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Call, Value, Workload, values
from ireeharness.workload.compare import compare

X = jax.ShapeDtypeStruct((2,), jnp.float32)


def add(state, x):
    total = state["total"] + state["scale"] * x
    return state | {"total": total}, total


def flip(state):
    key = jax.random.wrap_key_data(jax.random.key_data(state["key"]) + 1)
    return state | {"flag": ~state["flag"], "count": state["count"] + 1, "key": key}, ()


def test_state_of_every_kind_lasts_on_iree_as_in_jax(tmp_path):
    state = {
        "scale": Parameter("mine", "a scale", (2,)),
        "total": Zeros((2,)),
        "flag": np.array([True, False]),
        "count": np.uint32(2**32 - 2),
        "key": jax.random.key(5),
        "half": jnp.full(3, 1.5, jnp.bfloat16),
    }
    module = stateful_module(state, {"add": (add, [X]), "flip": (flip, [])})
    module.write(tmp_path)
    safetensors.numpy.save_file({"a scale": np.float32([2, 3])}, tmp_path / "mine.safetensors")
    files = tuple((scope, tmp_path / f"{scope}.safetensors") for scope in ("state", "mine"))
    one = Call("add", (values.parse("2xf32=1"),))
    calls = (one, Call("flip"), one, Call("read_state"))
    workload = Workload("state", tmp_path / "module.mlir", calls, parameters=files)

    results = run_lane(workload, Lane(), Limits()).trial.results

    assert dict(zip(module.state_names, (v.spell() for v in results[3]), strict=True)) == {
        "count": "i32=-1",
        "flag": "2xi8=0 1",
        "half": "3xbf16=1.5 1.5 1.5",
        "key": "2xi32=1 6",
        "scale": "2xf32=2 3",
        "total": "2xf32=4 6",
    }
    interpreter = Interpreter(module, files)
    for index, call in enumerate(calls):
        due = interpreter.call(call.function, [value.array for value in call.inputs])
        for got, array in zip(results[index], due, strict=True):
            assert compare(got, Value.of(array), exact=True) is None


def test_only_changed_leaves_are_stored_and_ops_keep_their_lines():
    text = stateful_module({"scale": np.ones(2), "total": Zeros((2,))}, {"add": (add, [X])}).mlir()
    assert re.findall(r"util\.global\.store \S+ @_\d+_(\w+)", text) == ["total"]
    assert f'test_module.py":{add.__code__.co_firstlineno + 1}:' in text


def test_state_that_never_changes_has_no_reader():
    module = stateful_module(np.ones(2), {"get": (lambda state: (state, state * 2), [])})
    assert module.state_names == ()
    assert "read_state" not in module.mlir()


@pytest.mark.parametrize(
    ("state", "functions", "message"),
    [
        (1.0, {}, "needs a function"),
        (1.0, {"read_state": (lambda s: (s, ()), [])}, "is taken"),
        (1.0, {"two words": (lambda s: (s, ()), [])}, "cannot name"),
        (1.0, {"f": lambda s: (s, ())}, "example arguments"),
        (1.0, {"f": (lambda s: s, [])}, "must return a pair"),
        (1.0, {"f": (lambda s: ([s], ()), [])}, "structure"),
        (1.0, {"f": (lambda s: (s * jnp.ones(3), ()), [])}, r"from float32\[\] to float32\[3\]"),
        ({"a": "text"}, {"f": (lambda s: (s, ()), [])}, "`a` is a str"),
        ({"a.b": 1, "a": {"b": 2}}, {"f": (lambda s: (s, ()), [])}, "named `a.b`"),
        (Zeros((), np.complex64), {"f": (lambda s: (s, ()), [])}, "complex64"),
    ],
)
def test_misuse_is_named(state, functions, message):
    with pytest.raises(UsageError, match=message):
        stateful_module(state, functions)
