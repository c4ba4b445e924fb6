"""Runs in a child: exports `file.py:name` through the framework that `name` is written in."""

import inspect
import sys
from pathlib import Path
from types import ModuleType

from ireeharness.export import source, user
from ireeharness.export.torch_request import Request, TorchExport, seed_for
from ireeharness.host import extras
from ireeharness.workload import Call

_JAX = {"jax", "jaxlib", "flax", "ireeharness"}


def export(request: Request, folder: Path) -> Call | TorchExport:
    path, name = request.path, request.name
    with source.blamed_on(path, name):
        try:
            seed_for(request)
            found = source.find(path, name)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] == "torch":
                extras.require("torch", f"{path.name}, which imports torch,")
            raise
    if not is_torch(found, source.imported(path)):
        return user.export(path, name, request.function, request.inputs, folder)
    extras.require("torch", f"{request.label}, which is PyTorch,")
    from ireeharness.export.torch_child import exporter

    return exporter.export(request, folder)


def is_torch(found: object, file: ModuleType) -> bool:
    """By its type, or else by what its code refers to, or else by what its file has imported."""
    if "torch" not in sys.modules or not (callable(found) or "torch" in _packages(found)):
        return False
    if not inspect.isroutine(found) and "torch" in _packages(found):
        return True
    named = [thing for _, thing in source.reachable(found, {"torch", *_JAX})]
    for things in (named, vars(file).values()):
        packages = {package for thing in things for package in _packages(thing)}
        if packages & {"torch", *_JAX}:
            return not packages & _JAX
    return False


def _packages(thing: object) -> set[str]:
    """Those that define it, or its class and that one's bases."""
    if isinstance(thing, ModuleType):
        names = [thing.__name__]
    elif inspect.isroutine(thing):
        names = [getattr(thing, "__module__", None) or ""]
    else:
        names = [c.__module__ for c in (thing if isinstance(thing, type) else type(thing)).__mro__]
    return {name.partition(".")[0] for name in names}
