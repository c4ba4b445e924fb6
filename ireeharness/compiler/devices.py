"""Reads which devices and backends iree-compile's flags ask for."""

import re
from collections.abc import Sequence

from ireeharness.results.lane import BACKEND_OF_DRIVER

CPU_BACKENDS = ("llvm-cpu", "vmvx")
BACKENDS, LOCAL_BACKENDS, DEVICE = (
    f"iree-hal-{name}"
    for name in ("target-backends", "local-target-device-backends", "target-device")
)

_ALIASES = {**BACKEND_OF_DRIVER, "vmvx-inline": "vmvx", "webgpu": "webgpu-spirv"}
_SPELLED_OUT = re.compile(r'#hal\.(?:executable\.target|device\.alias)<"([^"]+)"')


def backends_asked(flags: Sequence[str]) -> list[str]:
    """In the order of the flags. Empty if they name none."""
    devices = [name for spec in _values(flags, DEVICE) for name in _names_in(spec)]
    named = [*_listed(flags, BACKENDS), *devices]
    local = _listed(flags, LOCAL_BACKENDS)
    if not local and not any(_ALIASES.get(name, name) in CPU_BACKENDS for name in named):
        local = ["llvm-cpu"] if "local" in named else []
    every = [one for name in named or ["local"] for one in (local if name == "local" else [name])]
    return list(dict.fromkeys(_ALIASES.get(name, name) for name in every))


def driver_for(flags: Sequence[str]) -> str | None:
    """That of the first device asked for that is not the CPU. `None` if there is no such driver."""
    drivers = {backend: driver for driver, backend in BACKEND_OF_DRIVER.items()}
    others = (backend for backend in backends_asked(flags) if backend not in CPU_BACKENDS)
    return drivers.get(next(others, ""))


def are_laid_out(flags: Sequence[str]) -> bool:
    """Whether they name, number or spell out their devices, which a mere backend cannot replace."""
    specs = _values(flags, DEVICE)
    return len(specs) > 1 or any(re.search(r"[=\[#]", spec) for spec in specs)


def execution_model(flags: Sequence[str]) -> str:
    return "".join(_values(flags, "iree-execution-model")[-1:])


def _values(flags: Sequence[str], name: str) -> list[str]:
    parts = (flag.lstrip("-").partition("=") for flag in flags)
    return [value for given, _, value in parts if given == name and value]


def _listed(flags: Sequence[str], name: str) -> list[str]:
    return [item for value in _values(flags, name) for item in value.split(",") if item]


def _names_in(spec: str) -> list[str]:
    """Of `vulkan,local`, `second=local[1]`, or a whole attribute."""
    if "#" in spec:
        return _SPELLED_OUT.findall(spec) or re.findall(r'<"([^"]+)"', spec)
    return [choice.partition("[")[0] for choice in spec.rpartition("=")[2].split(",")]
