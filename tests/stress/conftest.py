import os
import subprocess
import sys
import time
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


@pytest.fixture
def spawn(tmp_path):
    """Starts `python -m ...` in the background, and ends it with the test."""
    started = []

    def start(*arguments, env=None, cwd=tmp_path):
        log = tmp_path / f"process{len(started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, "-m", *map(str, arguments)],
                cwd=cwd,
                env={**os.environ, "PYTHONPATH": str(TESTS.parent), **(env or {})},
                stdout=file,
                stderr=file,
            )
        process.log = log
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def until():
    def wait(condition):
        deadline = time.monotonic() + 300
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return value

    return wait
