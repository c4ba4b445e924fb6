"""A PyTorch model: a `.pt2` file that `torch.export.save` wrote, or an object in a Python file."""

from pathlib import Path
from typing import Any

from ireeharness.export.recipe import STATE_FILE, Exported
from ireeharness.export.torch_request import Request, TorchExport
from ireeharness.host import cache, extras
from ireeharness.host.python import call_in_child
from ireeharness.host.stamps import Stamps
from ireeharness.progress import activity
from ireeharness.reference.torch import EagerReference
from ireeharness.workload import Call, Workload, files
from ireeharness.workload.options import WorkloadOptions

_CHILD = "ireeharness.export.torch_child"


def load(source: str, options: WorkloadOptions) -> Workload:
    asked = request(files.existing(Path(source), "exported program"), "", options)
    extras.require("torch", asked.label)
    with activity(f"Importing {asked.label}"), cache.scratch() as folder:
        made = call_in_child(f"{_CHILD}.exporter:export", request=asked, folder=folder)
        exported = Exported.keep(folder, asked.label)
    return workload(asked, made, exported, options)


def request(path: Path, name: str, options: WorkloadOptions) -> Request:
    inputs, _ = options.call_values()
    return Request(
        path.absolute(), name, options.function, inputs, dict(options.dims), options.seed
    )


def workload(
    asked: Request, made: TorchExport, exported: Exported, options: WorkloadOptions
) -> Workload:
    """Calls it `--steps` times."""
    call = Call("main", made.inputs)
    checked = Call("main", made.inputs, options.call_values()[1])
    # With state, each call has other results, and the user's are those of the last.
    earlier = [call if made.has_state else checked] * ((options.steps or 1) - 1)

    stamps = Stamps.of([asked.path])

    def ask(function: str, **arguments: object) -> Any:
        stamps.require_unchanged()
        model = {"request": asked, "export": made, "weights": exported.folder / STATE_FILE}
        with activity(f"Running {asked.label} in PyTorch"):
            return call_in_child(f"{_CHILD}.eager:{function}", **model, **arguments)

    return Workload(
        asked.label,
        exported.program,
        (*earlier, checked),
        parameters=exported.parameters,
        compile_flags=made.compile_flags,
        signature=made.signature,
        notes=made.notes,
        reference=EagerReference(exported.program, exported.parameters, ask),
    )
