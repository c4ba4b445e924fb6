import os

import pytest

from ireeharness.engines.select import open_lane
from ireeharness.results import Lane, Limits
from ireeharness.trials import judge


@pytest.fixture(scope="session")
def runtime():
    """The path of a real IREE runtime: `plain`, `asan`, `tsan` or `planted`."""

    def runtime(name):
        variable = f"IREEHARNESS_TEST_RUNTIME_{name.upper()}"
        return os.environ.get(variable) or pytest.skip(f"{variable} names no IREE runtime")

    return runtime


@pytest.fixture(scope="session")
def play():
    """Runs one trial, for the runner and the trial."""

    def play(workload, limits=None, **lane):
        with open_lane(workload, Lane(**lane), limits or Limits()) as runner:
            trial = runner.trial(last=True)
        trial.findings += judge.against_user(runner.setting, trial)
        return runner, trial

    return play
