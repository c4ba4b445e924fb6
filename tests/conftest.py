import json
import os
import platform
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import HealthCheck, settings

from ireeharness.host import releases, threads
from tests.culprits import answers

pytest_plugins = ["tests.inject.plugin"]

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
CULPRITS = ROOT / "tests" / "culprits"

linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's tools or /proc")
unsaturated = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="on Arm, IREE converts an out-of-range float as XLA does"
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's background job, which this may be part of, ignores Ctrl-C, and so would our children.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # `nohup` ignores this one
# For the tests that start iree-compile themselves: it gives its linker's path to a shell unquoted.
LINKER = {"IREE_LLVM_EMBEDDED_LINKER_PATH": shlex.quote(str(releases.get().tool("iree-lld")))}
os.environ.pop("GITHUB_STEP_SUMMARY", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of some thousand children compiles us


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str
    report: dict | None

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def lane(self):
        (lane,) = self.report["lanes"]
        return lane

    @property
    def finding(self):
        (finding,) = self.lane["findings"]
        return finding


@pytest.fixture
def cli(tmp_path):
    """Runs the real command line in `tmp_path`. With `json`, it also reads the report back."""

    def run(*arguments, env=None, json_report=True):
        file = tmp_path / "report.json"
        file.unlink(missing_ok=True)
        command, *rest = map(str, arguments)
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "ireeharness",
                command,
                *[f"--json={file}"] * json_report,
                *rest,
            ],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        report = json.loads(file.read_text()) if file.exists() else None
        return Ran(done.returncode, done.stdout, done.stderr, report)

    return run


@pytest.fixture(scope="session")
def case():
    """The arguments for a program in tests/cases or tests/culprits, on one of its releases."""
    return answers.arguments


@pytest.fixture
def spawn(tmp_path):
    """Starts `python -m ...` in the background, and ends it with the test.

    `under` is a command that must end by executing its arguments.
    """
    started = []

    def start(*arguments, env=None, cwd=tmp_path, under=()):
        log = tmp_path / f"process{len(started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*under, sys.executable, "-m", *map(str, arguments)],
                cwd=cwd,
                env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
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


@pytest.fixture
def darwins_psutil(monkeypatch):
    """In this process, every other one is "running" unless it is stopped, as on macOS."""
    status = psutil.Process.status

    def as_on_darwin(process):
        return own if (own := status(process)) == psutil.STATUS_STOPPED else psutil.STATUS_RUNNING

    monkeypatch.setattr(psutil.Process, "status", as_on_darwin)
    monkeypatch.setattr(threads, "psutil", SimpleNamespace(LINUX=False, Error=psutil.Error))
