import shutil
import subprocess
import sys

import pytest

from ireeharness.errors import CannotTest
from ireeharness.toolchain.build import flavour


@pytest.fixture(params=["gcc", "clang"])
def family(request, monkeypatch):
    """Selects each compiler in turn, through CC alone."""
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    if request.param == "gcc" and sys.platform == "darwin":
        pytest.skip("a Mac's gcc is Clang")
    monkeypatch.setenv("CC", request.param)
    monkeypatch.delenv("CXX", raising=False)
    return request.param


@pytest.fixture
def need():
    def need(sanitizer):
        try:
            return flavour(sanitizer)
        except CannotTest as error:
            pytest.skip(str(error))

    return need


@pytest.fixture
def compile_c(tmp_path, need):
    def compile_c(name, *options, source="int x; int main(void) { return x; }"):
        command = [*need("plain").compiler.cc, "-x", "c", "-", "-o", tmp_path / name, *options]
        subprocess.run(command, input=source, text=True, check=True)
        return tmp_path / name

    return compile_c
