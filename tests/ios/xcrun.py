"""A stand-in for `xcrun simctl`, after `simctl help` and what users report of it.

Its state is the JSON file that STAND_IN_XCODE names. `spawn` really runs the program, under qemu if
it is for arm64. As in the simulator, the program is no descendant of simctl and outlives it, gets
only the SIMCTL_CHILD_ variables, and starts in the device's folder. After a fatal signal an `.ips`
file appears a little later. Its pid, time and signal are real; its stacks come from the state.
Inserted libraries are preloaded, so they must have been built with `stand_in.cmake`.
"""

import fcntl
import json
import os
import resource
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

STATE = Path(os.environ["STAND_IN_XCODE"])
REPORT_DELAY = 0.3


@contextmanager
def locked():
    with STATE.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        state = json.loads(STATE.read_text())
        try:
            yield state
        finally:
            STATE.with_suffix(".new").write_text(json.dumps(state))
            STATE.with_suffix(".new").replace(STATE)


def fail(status, message, domain="com.apple.CoreSimulator.SimError", code=405):
    heading = f"An error was encountered processing the command (domain={domain}, code={code}):"
    print(heading, message, sep="\n", file=sys.stderr)
    sys.exit(status)


def find(state, name):
    for devices in state["devices"].values():
        for device in devices:
            if name in (device["udid"], device["name"]):
                return devices, device
    print(f"Invalid device: {name}", file=sys.stderr)
    sys.exit(148)


def list_(_json):
    print("simctl[411:8012] Loaded CoreSimulatorService is being restarted", file=sys.stderr)
    with locked() as state:
        listing = {"devicetypes": [], "runtimes": state["runtimes"], "devices": state["devices"]}
    print(json.dumps(listing | {"pairs": {}}, indent=2, separators=(",", " : ")))


def create(name, device_type, runtime):
    time.sleep(json.loads(STATE.read_text()).get("create_seconds", 0))
    with locked() as state:
        usable = {
            (r["identifier"], kind["identifier"])
            for r in state["runtimes"]
            for kind in r["supportedDeviceTypes"]
            if r["isAvailable"]
        }
        if (runtime, device_type) not in usable:
            fail(147, "Incompatible device", code=403)
        udid = str(uuid.uuid4()).upper()
        device = {"udid": udid, "name": name, "state": "Shutdown", "isAvailable": True}
        state["devices"].setdefault(runtime, []).append(device)
    print(udid)


def bootstatus(name, _boot):
    with locked() as state:
        device = find(state, name)[1]
        if device["state"] == "Booted":
            print("Device already booted, nothing to do.")
            return
        if state.get("boot") == "launchd":
            fail(
                60,
                "Unable to boot the Simulator.\nlaunchd failed to respond.",
                "NSPOSIXErrorDomain",
                60,
            )
        device["state"] = "Booted"
    stamp = time.strftime("[%Y-%m-%d %H:%M:%S +0000]", time.gmtime())
    print(f"{stamp} Status=2, isTerminal=NO, Elapsed=00:01.\n\tWaiting on Data Migration\n")
    if state.get("boot") == "migration":  # and yet it exits with 0
        print(f"{stamp} Status=3, isTerminal=YES, Elapsed=00:02.\n\tData Migration Failed\n")
    else:
        print(f"{stamp} Status=4294967295, isTerminal=YES, Elapsed=00:02.\n\tFinished\n")


def shutdown(name):
    """It leaves the programs running, so that the tests see any that the harness has left."""
    with locked() as state:
        device = find(state, name)[1]
        if device["state"] == "Shutdown":
            fail(149, "Unable to shutdown device in current state: Shutdown")
        device["state"] = "Shutdown"


def delete(name):
    with locked() as state:
        if state.get("undeletable"):
            fail(1, "Operation not permitted", "NSPOSIXErrorDomain", 1)
        devices, device = find(state, name)
        devices.remove(device)


def spawn(name, program, *arguments):
    with locked() as state:
        device = find(state, name)[1]
    if device["state"] != "Booted":
        fail(149, "Process spawn via launchd failed because device is not booted.")
    if not (Path(program).is_absolute() and os.access(program, os.X_OK)):
        fail(2, "No such file or directory", "NSPOSIXErrorDomain", 2)
    time.sleep(state.get("spawn_seconds", 0))
    reader, writer = os.pipe()
    if (middle := os.fork()) == 0:
        os.setsid()
        if os.fork() == 0:
            launchd(state, device, [program, *arguments], writer)
        os._exit(0)
    os.close(writer)
    os.waitpid(middle, 0)
    status = int(os.read(reader, 16))
    if status < 0:
        description = signal.strsignal(-status)
        print(f"Child process terminated with signal {-status}: {description}", file=sys.stderr)
    sys.exit(128 - status if status < 0 else status)


def launchd(state, device, argv, writer):
    prefix = "SIMCTL_CHILD_"
    env = {n.removeprefix(prefix): v for n, v in os.environ.items() if n.startswith(prefix)}
    env["LD_PRELOAD"] = env.pop("DYLD_INSERT_LIBRARIES", "")
    with Path(argv[0]).open("rb") as file:
        emulator = state["emulator"] if file.read(20)[18:] == b"\xb7\0" else []
    data = STATE.parent / device["udid"]
    data.mkdir(exist_ok=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    process = subprocess.Popen([*emulator, *argv], env=env, cwd=data)
    with locked() as current:
        current["pids"].append(process.pid)
    status = process.wait()
    died = datetime.now().astimezone()
    try:
        os.write(writer, str(status).encode())
    finally:
        if status < 0 and status != -signal.SIGKILL and state.get("report") is not None:
            time.sleep(REPORT_DELAY)
            write_report(state["report"], Path(argv[0]).name, process.pid, -status, died)
        os._exit(0)


def write_report(contents, name, pid, number, died):
    kind = "EXC_BAD_ACCESS" if number in (signal.SIGSEGV, signal.SIGBUS) else "EXC_CRASH"
    exception = {"type": kind, "signal": signal.Signals(number).name}
    body = {
        "captureTime": f"{died:%Y-%m-%d %H:%M:%S.%f}"[:-2] + f" {died:%z}",
        "pid": pid,
        "procName": name,
        "parentProc": "launchd_sim",
        **contents,
        "exception": exception | contents.get("exception", {}),
    }
    folder = Path.home() / "Library" / "Logs" / "DiagnosticReports"
    folder.mkdir(parents=True, exist_ok=True)
    header = json.dumps({"app_name": name, "bug_type": "309", "name": name})
    path = folder / f"{name}-{died:%Y-%m-%d-%H%M%S}.{pid}.ips"
    path.write_text(f"{header}\n{json.dumps(body, indent=2, separators=(',', ' : '))}\n")


def main(tool, *arguments):
    with locked() as state:
        state["calls"] += [arguments] if tool == "simctl" else []
    if tool != "simctl" or not state["xcode"]:  # as with the Command Line Tools alone
        message = f'unable to find utility "{tool}", not a developer tool or in PATH'
        print(f"xcrun: error: {message}", file=sys.stderr)
        sys.exit(72)
    verbs = (list_, create, bootstatus, spawn, shutdown, delete)
    {verb.__name__.rstrip("_"): verb for verb in verbs}[arguments[0]](*arguments[1:])


main(*sys.argv[1:])
