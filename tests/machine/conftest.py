import json
import subprocess

import pytest

_DOUBLE = """\
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.addf %a, %a : tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""


@pytest.fixture
def double(tmp_path):
    """The arguments for a correct program, which is `x.mlir` in `tmp_path`."""
    (tmp_path / "x.mlir").write_text(_DOUBLE)
    return ["x.mlir", "--input=4xf32=1,2,3,4"]


@pytest.fixture
def outcome(tmp_path):
    """Waits for a spawned command. Returns its status, its output and its `r.json`, if any."""

    def wait(process):
        status, text = process.wait(), process.log.read_text(errors="replace")
        assert "Traceback" not in text, text
        file = tmp_path / "r.json"
        return status, text, json.loads(file.read_text()) if file.exists() else None

    return wait


@pytest.fixture
def shell(spawn, outcome):
    """Runs the command line as the `"$@"` of a shell's script."""

    def run(script, *arguments, env=None):
        under = ["bash", "-c", f"set -o pipefail; {script}", "-"]
        return outcome(spawn("ireeharness", *arguments, under=under, env=env))

    return run


@pytest.fixture
def small_disk(tmp_path):
    """A command under which the folder `disk` holds only so many bytes, seen by no one else."""
    (tmp_path / "disk").mkdir()

    def under(size):
        script = f'mount -t tmpfs -o size={size} none disk && exec "$@"'
        return ["unshare", "-rm", "sh", "-c", script, "-"]

    tried = subprocess.run(["env", *under(4096), "true"], cwd=tmp_path, capture_output=True)
    if tried.returncode:
        pytest.skip("no private mounts here")
    return under
