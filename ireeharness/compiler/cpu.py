"""Says which CPU a program is compiled for. Only the compiler knows what `host` stands for."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from ireeharness.compiler import flags as compile_flags
from ireeharness.compiler.tools import Compiler, compiler_of
from ireeharness.errors import CannotTest
from ireeharness.host import cache, child, machine
from ireeharness.results import Lane
from ireeharness.results.report import Cpu
from ireeharness.workload import Workload

_NAME, _FEATURES, _TRIPLE = (
    f"iree-llvmcpu-target-{part}" for part in ("cpu", "cpu-features", "triple")
)
_TARGET = re.compile(r'#hal\.executable\.target<"llvm-cpu",[^\n]*')
_SNIFFED_BYTES = 1 << 20
_SECONDS = 60.0


def compiled_for(workload: Workload, lane: Lane, flags: Sequence[str]) -> Cpu | None:
    """`flags` are the main program's. `None` if nothing is compiled for a CPU."""
    if workload.is_executable or workload.is_prebuilt or lane.target_backend != "llvm-cpu":
        return None
    if own := _named_by(workload.program):
        return own
    chosen = tuple(f for f in flags if compile_flags.name_of(f) in (_NAME, _FEATURES, _TRIPLE))
    name, features, triple = (
        compile_flags.value_of(chosen, part) or "" for part in (_NAME, _FEATURES, _TRIPLE)
    )
    if "host" in (name, features) and (host := _host(compiler_of(lane), chosen)):
        return host
    return Cpu(name=name or "generic", features=features, triple=triple, host=name == "host")


def spelled_out(flags: Sequence[str], cpu: Cpu | None) -> list[str]:
    """The flags with `host` replaced by what it stood for, so that any machine compiles alike."""
    if not (cpu and cpu.host and cpu.features):
        return list(flags)
    named = [flag for flag in flags if compile_flags.name_of(flag) in (_NAME, _FEATURES)]
    if not named:
        return list(flags)
    prefix = named[0].partition("target-cpu")[0]  # old releases have another
    spelled = [f"{prefix}target-cpu={cpu.name}", f"{prefix}target-cpu-features={cpu.features}"]
    return compile_flags.override(flags, spelled)


def _named_by(program: Path) -> Cpu | None:
    """A program that declares its own devices is compiled for those, whatever the flags say."""
    with program.open("rb") as file:
        text = file.read(_SNIFFED_BYTES).decode(errors="replace")
    return _read(text) if "#hal.device.target<" in text else None


@functools.cache
def _host(compiler: Compiler, flags: tuple[str, ...]) -> Cpu | None:
    """`None` if the compiler does not say, as the oldest releases do not."""
    details = flags, machine.cpu().fingerprint
    try:
        return compiler.remember("about this CPU", details, lambda: _ask(compiler, flags))
    except CannotTest:
        return None


def _ask(compiler: Compiler, flags: Sequence[str]) -> Cpu:
    """Even for an empty program, the compiler writes the target into its IR."""
    with cache.scratch() as folder:
        (program := folder / "empty.mlir").write_text("module {}\n")
        to_hal = ["--iree-hal-target-backends=llvm-cpu", "--compile-to=executable-sources"]
        command: child.Argv = [compiler.tool("iree-compile"), program, *to_hal, *flags]
        cpu = _read(child.run(command, timeout=_SECONDS).output)
    if cpu is None:
        raise CannotTest(f"iree-compile {compiler.name} does not name its target")
    return cpu.replace(host=True)


def _read(text: str) -> Cpu | None:
    if not (target := _TARGET.search(text)):
        return None
    fields = dict(reversed(re.findall(r'\b(\w+) = "([^"]*)"', target[0])))
    # A feature is listed once for the CPU's model, and again as this machine really has it.
    listed = fields.get("cpu_features", "").split(",")
    latest = {word[1:]: word for word in listed}
    return Cpu(
        name=fields.get("cpu") or "generic",
        features=",".join(word for name, word in latest.items() if f"+{name}" in listed),
        triple=fields.get("target_triple", ""),
    )
