"""Nothing here imports torch until a test runs, since the default run has to do without it."""

import pytest

from ireeharness.reference.job import Job
from ireeharness.workload import Call, Value, Workload, values


class Asked:
    """What `TorchReference` does for one workload, without the seconds that a child takes."""

    def __init__(self, workload):
        self.workload = workload

    def _serve(self, function, *more):
        from ireeharness.reference.torch_child import bench

        return bench.serve(function, Job.of(self.workload), more)

    def results(self, call=0):
        return self._serve("bench:results")[call]

    def spelled(self, call=0):
        return [value.spell() for value in self.results(call)]

    def trace(self):
        return self._serve("bench:trace")

    def excuse(self, actual, result=0, demoted=()):
        actual = values.parse(actual) if isinstance(actual, str) else Value.of(actual)
        found = self._serve("excuses:find", 0, result, actual, demoted, False)
        return found and found.reason


@pytest.fixture
def asked():
    return Asked


@pytest.fixture
def mlir(tmp_path):
    def make(source, *inputs, steps=1, parameters=()):
        path = tmp_path / "program.mlir"
        path.write_text(source)
        given = tuple(values.parse(x) if isinstance(x, str) else Value.of(x) for x in inputs)
        calls = (Call("main", given),) * steps
        return Asked(Workload("program", path, calls, parameters=parameters))

    return make
