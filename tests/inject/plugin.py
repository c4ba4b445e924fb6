"""The `inject` fixture: environment variables under which a correct program fails now and then."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ireeharness.host import cache, sentinel

KINDS = ("drop", "repeat", "worker-crash", "kernel-crash")

_SOURCE = Path(__file__).with_name("inject.cc")
_NATIVE = Path(__file__).parents[2] / "native"


def _library():
    compiler = os.environ.get("CXX") or shutil.which("c++") or pytest.skip("no C++ compiler")

    def build(folder):
        flags = ["-std=c++20", "-O1", "-shared", "-fPIC", "-pthread", f"-I{_NATIVE}"]
        # Stripped, so that no name in a stack gives the fault away.
        flags += ["-s", "-ldl"] if sys.platform == "linux" else ["-Wl,-x"]
        subprocess.run([compiler, _SOURCE, *flags, "-o", folder / "libextra.so"], check=True)

    key = cache.key(compiler, _SOURCE, _NATIVE / "probe/layer.h", _NATIVE / "probe/abi.h")
    return cache.fetch("test", key, "Building the fault injector", build) / "libextra.so"


def variables(kind, one_in=100):
    """`drop`, `repeat` and `worker-crash` strike only on local-task's workers, outside any kernel.

    `kernel-crash` strikes inside a kernel, on any driver. All need a lane that has the probe.
    """
    assert kind in KINDS
    return {**sentinel.preloading([_library()]), "INJECTED_FAULT": f"{kind} {one_in}"}


@pytest.fixture(scope="session")
def inject():
    return variables
