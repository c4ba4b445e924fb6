import os
import platform
import shutil
import sys
from pathlib import Path

import pytest

from tests.races import planting

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture(scope="session")
def stock():
    return planting.stock_tool() or pytest.skip("the races are for another iree-run-module")


@pytest.fixture
def racy(stock, tmp_path):
    """A copy of iree-run-module with the race of that name."""
    return lambda name: planting.plant(stock, tmp_path / name, **planting.RACES[name])


@pytest.fixture
def racy_module(stock, tmp_path):
    """The environment in which the `wheel` engine has a race."""
    planting.plant_in_module(tmp_path / "site", **planting.IN_MODULE)
    return {"PYTHONPATH": os.pathsep.join([str(planting.HERE.parents[1]), str(tmp_path / "site")])}


@pytest.fixture
def arm64(stock):
    """The stock tool for arm64, and the options that run such a tool."""
    tool = os.environ.get("IREEHARNESS_TEST_ARM64_TOOL")
    needed = ("qemu-aarch64-static", "aarch64-linux-gnu-g++")
    if not (tool and all(map(shutil.which, needed))) or platform.machine() != "x86_64":
        pytest.skip("needs IREEHARNESS_TEST_ARM64_TOOL, qemu and a cross compiler")
    return Path(tool), ["--target=linux-arm64", "--launcher=qemu-aarch64-static"]
