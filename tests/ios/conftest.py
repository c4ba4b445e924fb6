import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from ireeharness.host import cache, releases
from ireeharness.host.python import module_command
from tests.apple.support import from_environment, on_path, script

PREFIX = "com.apple.CoreSimulator."
MINE = "5B1C0A52-7E0D-4D3A-9C56-0F6B8A2E4D11"


def runtime(platform, version, family, available=True):
    kinds = [
        {"identifier": f"{PREFIX}SimDeviceType.{name}-{version}", "productFamily": name}
        for name in family
    ]
    return {
        "identifier": f"{PREFIX}SimRuntime.{platform}-{version.replace('.', '-')}",
        "version": version,
        "isAvailable": available,
        "supportedArchitectures": ["arm64"],
        "supportedDeviceTypes": kinds,
    }


class Mac:
    """A home folder and an xcrun. The user has one simulator, which is shut down."""

    def __init__(self, folder):
        self.folder, self._file = folder, folder / "xcode.json"
        stand_in = [sys.executable, "-S", str(Path(__file__).with_name("xcrun.py"))]
        script(folder / "bin" / "xcrun", f'exec {shlex.join(stand_in)} "$@"')
        self.environment = {
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(folder),
            "IREEHARNESS_CACHE": str(cache.root().parent),
            "STAND_IN_XCODE": str(self._file),
        }
        runtimes = [
            runtime("iOS", "18.6", ["iPhone"]),
            runtime("iOS", "26.1", ["iPad", "iPhone"]),
            runtime("iOS", "27.0", ["iPhone"], available=False),
            runtime("watchOS", "27.0", ["Apple Watch"]),
        ]
        mine = {"udid": MINE, "name": "My iPhone", "state": "Shutdown", "isAvailable": True}
        state = {"runtimes": runtimes, "devices": {runtimes[0]["identifier"]: [mine]}}
        self._file.write_text(
            json.dumps(state | {"xcode": True, "emulator": [], "calls": [], "pids": []})
        )

    @property
    def state(self):
        return json.loads(self._file.read_text())

    def set(self, **changes):
        self._file.write_text(json.dumps(self.state | changes))

    def boot_mine(self):
        argv = [self.folder / "bin" / "xcrun", "simctl", "bootstatus", MINE, "-b"]
        subprocess.run(argv, env=self.environment, check=True, capture_output=True)
        self.set(calls=[])

    @property
    def verbs(self):
        return [call[0] for call in self.state["calls"]]

    @property
    def devices(self):
        return {d["name"]: d["state"] for group in self.state["devices"].values() for d in group}

    @property
    def running(self):
        """The programs that the simulator has started and that are still there."""
        found = []
        for pid in self.state["pids"]:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.cwd().startswith(str(self.folder)):
                    found.append(process)
        return found

    @contextmanager
    def start(self, *arguments, command="ios"):
        argv = [*module_command("ireeharness.__main__"), command, "--json=report.json"]
        with subprocess.Popen(
            [*argv, *map(str, arguments)],
            env=os.environ | self.environment,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments, status, command="ios"):
        """Returns what it printed."""
        with self.start(*arguments, command=command) as process:
            output = process.communicate()[0]
        assert process.returncode == status, output
        assert "Traceback" not in output
        return output

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, self.state
            time.sleep(0.05)


@pytest.fixture
def mac(tmp_path):
    if sys.platform != "linux":
        pytest.skip("the stand-in for xcrun runs Linux programs")
    (tmp_path / "a mac").mkdir()
    mac = Mac(tmp_path / "a mac")
    yield mac
    left = psutil.wait_procs(mac.running, timeout=10)[1]
    for process in left:
        process.kill()
    assert not left, "a program was left running in the simulator"


@pytest.fixture
def emulator():
    libraries = os.environ.get("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu")
    return [on_path("qemu-aarch64-static"), "-L", libraries]


@pytest.fixture
def arm64_tool():
    return from_environment("IREEHARNESS_TEST_ARM64_TOOL")


@pytest.fixture
def arm64(mac, emulator, arm64_tool):
    """The options for IREE's arm64 runtime, as an app bundle."""
    mac.set(emulator=emulator)
    bundle = mac.folder / "iree-run-module.app"
    bundle.mkdir()
    (bundle / "iree-run-module").symlink_to(arm64_tool)
    return ["--runtime", bundle.name]


@pytest.fixture
def arm64_with_libraries(mac, arm64):
    """With a toolchain that builds our libraries for it. Without one, their build fails."""
    on_path("aarch64-linux-gnu-g++")
    mac.environment["CMAKE_TOOLCHAIN_FILE"] = str(Path(__file__).with_name("stand_in.cmake"))
    return arm64


@pytest.fixture
def portable():
    """The options for this machine's runtime and a vmvx module, which runs on any."""
    return ["--runtime", releases.get().tool("iree-run-module"), "--driver=vmvx"]
