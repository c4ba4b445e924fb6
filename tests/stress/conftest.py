from pathlib import Path

import pytest

from ireeharness.frontends.load import load
from ireeharness.workload.options import WorkloadOptions

TESTS = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def scatter():
    """The shared racy scatter. With `racy=False`, its indices are unique as it promises."""

    def workload(racy, expected=()):
        inputs = ["4xi32=0", "256x1xi32=2", "256xi32=1"]
        if racy:
            options = WorkloadOptions(inputs=inputs, expected=expected)
            return load(TESTS / "cases/latent-scatter-race.mlir", options)
        indices = "256x1xi32=" + ",".join(map(str, range(256)))
        options = WorkloadOptions(inputs=["256xi32=0", indices, "256xi32=1"], expected=expected)
        return load(TESTS / "stress/overwrite.mlir", options)

    return workload


@pytest.fixture(scope="session")
def sound():
    """The arguments for a correct program of several workgroups."""
    indices = "--input=256x1xi32=" + ",".join(map(str, range(256)))
    return [TESTS / "stress/overwrite.mlir", "--input=256xi32=0", indices, "--input=256xi32=1"]


@pytest.fixture(scope="session")
def by_order():
    """The arguments for a program whose last workgroup decides its result."""
    amounts = "--input=256xi32=" + ",".join(map(str, range(256)))
    program = TESTS / "stress/overwrite.mlir"
    return [program, "--input=256xi32=0", "--input=256x1xi32=0", amounts, "--driver=local-sync"]
