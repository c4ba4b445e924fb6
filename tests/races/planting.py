"""Plants a race in a copy of a released binary, by making one branch always or never jump."""

import re
import shutil
import tomllib
from pathlib import Path

from ireeharness.diagnostics.code import naming
from ireeharness.diagnostics.code.instructions import decode
from ireeharness.engines.holds.sites import Sites
from ireeharness.host import cache, releases

HERE = Path(__file__).parent
WORKLOAD = [HERE / "submissions.mlir", "--input=30"]
RELEASE = releases.get("3.14.0")

RACES = tomllib.loads((HERE / "races.toml").read_text())
SHA256 = RACES.pop("sha256")
# A worker goes to sleep without its last look for work, in the wheel's other builds of that code.
_WORKER = {"function": "iree_task_worker_thread_entry", "jumps": "never"}
IN_MODULE = _WORKER | {"branch": 0x1389, "window": 0x1382}
IN_ARM64 = _WORKER | {"branch": 0x110C, "window": 0x1108}

_CONDITIONAL = re.compile(r"j(?!mp)\w+ |b\.\w+ |[ct]bn?z ")
_ARM64_NOP = bytes.fromhex("1f2003d5")


def stock_tool():
    """The binary that races.toml describes, or `None` on another platform."""
    tool = RELEASE.tool("iree-run-module")
    return tool if cache.digest(tool) == SHA256 else None


def site(race):
    return f"{race['function']}+{race['window']:#x}"


def branches_after_atomics(stock, function):
    """The offsets of the branches that come within three instructions of an atomic operation."""
    sites = Sites(naming.read(stock))
    start = sites.find(function).address
    instructions = decode(sites.binary, sites.binary.function_at(start))
    atomic = [i.atomic or "__aarch64_" in (sites.callee(i) or "") for i in instructions]
    return [
        instruction.address - start
        for index, instruction in enumerate(instructions)
        if _CONDITIONAL.match(instruction.text) and any(atomic[max(0, index - 3) : index])
    ]


def plant(stock, copy, function, branch, jumps, **_):
    """`branch` is an offset into the function. On arm64, `jumps` can only be `never`."""
    sites = Sites(naming.read(stock))
    at = sites.find(f"{function}+{branch}")
    code = decode(sites.binary, sites.binary.function_at(at.address))
    (changed,) = (instruction for instruction in code if instruction.address == at.address)
    assert _CONDITIONAL.match(changed.text), "this is another binary"
    if sites.binary.machine == "arm64":
        patch = {"never": _ARM64_NOP}[jumps]
    else:
        always = b"\x90\xe9" if at.step == 6 else b"\xeb"
        patch = {"never": b"\x90" * at.step, "always": always}[jumps]
    shutil.copy(stock, copy)
    with copy.open("r+b") as file:
        file.seek(sites.binary.file_offset(at.address))
        file.write(patch)
    return copy


def plant_in_module(folder, **race):
    """A copy of the runtime's wheel, with the race in its Python module. It goes on PYTHONPATH."""
    wheel = RELEASE.site("runtime")
    for part in ("iree/_runtime_libs", f"iree_base_runtime-{RELEASE.version}.dist-info"):
        shutil.copytree(wheel / part, folder / part)
    (stock,) = (wheel / "iree/_runtime_libs").glob("_runtime.*.so")
    return plant(stock, folder / stock.relative_to(wheel), **race)
