"""Runs in a child: exports `file.py:name` through the framework that `name` is written in."""

import functools
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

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
    for things in (_reachable(found, set()), vars(file).values()):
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


def _reachable(thing: Any, seen: set[int]) -> Iterator[object]:
    """It, and whatever its code names, as far as that is outside the frameworks."""
    if id(thing) in seen:
        return
    seen.add(id(thing))
    yield thing
    more: list[object] = []
    if isinstance(thing, functools.partial):
        more = [thing.func, *thing.args, *thing.keywords.values()]
    elif inspect.ismethod(thing):
        more = [thing.__self__, thing.__func__]
    elif inspect.isfunction(thing) and not _packages(thing) & {"torch", *_JAX}:
        scope = {**sys.modules, **thing.__globals__}  # a function may import what it needs
        more = [scope[name] for name in _names(thing.__code__) if name in scope]
        more += inspect.getclosurevars(thing).nonlocals.values()
        more += inspect.get_annotations(thing).values()
    for other in more:
        yield from _reachable(other, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
