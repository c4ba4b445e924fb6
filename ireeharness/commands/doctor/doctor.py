"""Tries every lane on a small program, and every detector on a planted fault."""

import shutil
from collections.abc import Mapping
from importlib.util import find_spec

from ireeharness.apple import xcode
from ireeharness.commands.doctor.detectors import DETECTORS
from ireeharness.commands.doctor.proof import prove_all
from ireeharness.engines.devices import CONTROL_DRIVERS
from ireeharness.host import cache, machine, releases
from ireeharness.results import CPU_DRIVERS, SANITIZERS, Lane, Limits, Report, Sanitizer
from ireeharness.trials.together import run_together
from ireeharness.units import count, format_size
from ireeharness.workload import Call, Workload, values

_PROGRAM = b"""\
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %sum = arith.addf %a, %b : tensor<4xf32>
  return %sum : tensor<4xf32>
}
"""

_OWN_RUNTIME = (
    "A runtime of your own would add the embedded engine, and with ASan or TSan a check of the "
    "scheduler's own memory: pass --runtime PATH. IREE's documentation says how to build one: "
    "https://iree.dev/developers/debugging/sanitizers/"
)


def doctor(
    runtimes: Mapping[Sanitizer, str] | None = None,
    iree: str | None = None,
    *,
    compiler: str | None = None,
) -> Report:
    """A lane that cannot run is a skip, whose reason says what it needs.

    The planted faults are no findings: `detectors` says what became of each.
    """
    runtimes = runtimes or {}
    inputs = tuple(values.parse_all(["4xf32=1,2,3,4", "4xf32=10"]))
    call = Call("main", inputs, (values.parse("4xf32=11,12,13,14"),))
    workload = Workload("a small program", cache.store("program", "add.mlir", _PROGRAM), (call,))
    base = Lane(iree=iree, compiler=compiler)
    lanes = [
        base.replace(driver=driver, sanitizer=sanitizer, runtime=runtimes.get(sanitizer))
        for driver in CPU_DRIVERS
        for sanitizer in SANITIZERS
    ]
    lanes += [base.replace(driver=driver) for driver in CONTROL_DRIVERS]
    runs = run_together(workload, lanes, Limits())
    interrupted = any(run.interrupted for run in runs)
    # Two workers, so that the experiments are the same on any number of cores.
    flavours = {
        s: base.replace(sanitizer=s, runtime=runtimes.get(s), workers=2) for s in SANITIZERS
    }
    detectors = [] if interrupted else prove_all(DETECTORS, flavours)
    return Report(
        command="doctor",
        workload=workload.name,
        lanes=[run.result for run in runs],
        notes=_notes(runtimes, iree) + ([f"The compiler is {compiler}"] if compiler else []),
        interrupted=interrupted or len(detectors) < len(DETECTORS),
        detectors=detectors,
    )


def _notes(runtimes: Mapping[Sanitizer, str], iree: str | None) -> list[str]:
    notes = [
        f"IREE {releases.get(iree).version}, {count(machine.cores(), 'core')} and "
        f"{format_size(machine.usable_memory())} of usable memory. The cache is {cache.root()}"
    ]
    missing = {
        _OWN_RUNTIME: not runtimes,
        "`ios` needs a Mac with Xcode.": not xcode.has_simulator(),
        "arm64 Linux under --launcher needs qemu (`apt install qemu-user-static`).": not any(
            map(shutil.which, ("qemu-aarch64-static", "qemu-aarch64"))
        ),
        "`stress --cluster` needs Dask: install the `cluster` extra.": not find_spec("distributed"),
    }
    return notes + [note for note, applies in missing.items() if applies]
