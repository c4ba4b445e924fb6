import tomllib
from pathlib import Path

import jax
import numpy as np
import pytest

from ireeharness.host import cache
from ireeharness.workload import Call, Value, Workload, values

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def case():
    """A workload of tests/cases, and its right results."""

    def load(name):
        table = tomllib.loads((CASES / "cases.toml").read_text())[name]
        call = Call("main", tuple(values.parse_all(table["inputs"])))
        return Workload(name, CASES / f"{name}.mlir", (call,)), values.parse_all(table["expected"])

    return load


@pytest.fixture
def program():
    """A workload of one call, from MLIR text or a JAX function."""

    def make(source, *inputs, function="main"):
        inputs = tuple(values.parse(x) if isinstance(x, str) else Value.of(x) for x in inputs)
        if callable(source):
            source = jax.jit(source).lower(*(np.array(x.array) for x in inputs)).as_text()
        path = cache.store("tests", "program.mlir", source.encode())
        return Workload("program", path, (Call(function, inputs),))

    return make
