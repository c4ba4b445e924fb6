"""Loads `file.py:name`, through the front end of the framework that `name` is written in."""

from pathlib import Path

from ireeharness.export.recipe import Exported
from ireeharness.export.torch_request import TorchExport
from ireeharness.frontends import jax_file, torch_file
from ireeharness.host import cache
from ireeharness.host.python import call_in_child
from ireeharness.progress import activity
from ireeharness.workload import Workload, files
from ireeharness.workload.options import WorkloadOptions


def load(source: str, options: WorkloadOptions) -> Workload:
    """The file is traced on every load, since nothing tells what else it reads. What comes out is
    kept by its contents, so that the compiler runs again only when that changes.
    """
    stem, _, name = source.rpartition(".py:")
    request = torch_file.request(files.existing(Path(f"{stem}.py"), "Python file"), name, options)
    with activity(f"Tracing {request.label}"), cache.scratch() as folder:
        made = call_in_child("ireeharness.export.either:export", request=request, folder=folder)
        exported = Exported.keep(folder, request.label)
    if isinstance(made, TorchExport):
        return torch_file.workload(request, made, exported, options)
    return jax_file.workload(request.path, name, made, exported, options)
