from pathlib import Path

import pytest

from ireeharness.commands.run import run
from ireeharness.engines.select import open_lane
from ireeharness.errors import CannotTest
from ireeharness.results import Lane, Limits
from ireeharness.toolchain.build import flavour
from ireeharness.workload import Call, Workload
from ireeharness.workload.values import parse

PLANTED = Path(__file__).parent / "planted.mlir"


def _workload(program, function, inputs, flags):
    call = Call(function, tuple(map(parse, inputs)))
    return Workload(program.stem, program, (call,), compile_flags=tuple(flags))


def _require(lane):
    try:
        if lane.sanitizer == "asan":
            flavour("asan")
    except CannotTest as error:
        pytest.skip(str(error))
    return lane


@pytest.fixture
def run_lane():
    """Runs one function once, and returns the lane's result."""

    def go(function, *inputs, program=PLANTED, flags=(), **lane):
        workload = _workload(program, function, inputs, flags)
        (result,) = run(workload, _require(Lane(**lane))).lanes
        assert result.status != "skip", result.reason
        return result

    return go


@pytest.fixture
def runner():
    """Opens a lane for many trials of one function."""

    def go(function, *inputs, program=PLANTED, **lane):
        return open_lane(_workload(program, function, inputs, ()), _require(Lane(**lane)), Limits())

    return go
