"""Runs in a child: imports the user's `file.py:name`, and turns its errors into messages."""

import difflib
import functools
import importlib.machinery
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from ireeharness.errors import HarnessError, UsageError


@functools.cache
def imported(path: Path) -> ModuleType:
    """The file runs only once, however often it is asked for."""
    sys.path.insert(0, str(path.parent))
    sys.argv[:] = [str(path)]
    sys.dont_write_bytecode = True  # leave the user's folder as it is
    name = path.stem if path.stem not in sys.modules else f"user_{path.stem}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec
    sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(sys.modules[name])
    return sys.modules[name]


def find(path: Path, name: str) -> Any:
    found = imported(path)
    for part in name.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), 1)
            next_step = f"Did you mean {close[0]}?" if close else "Check the part after the colon."
            raise UsageError(f"{path.name} does not define {name}", next_step)
        found = getattr(found, part)
    return found


def reachable(start: object, libraries: Container[str]) -> Iterator[tuple[str, Any]]:
    """A function, and by name whatever its code refers to, but for the code of those libraries."""
    pending: list[tuple[str, Any]] = [("", start)]
    seen = set[int]()
    for name, thing in pending:
        if id(thing) in seen:
            continue
        seen.add(id(thing))
        yield name, thing
        if isinstance(thing, functools.partial):
            given = [("func", thing.func), *enumerate(thing.args), *thing.keywords.items()]
            pending += [(f"{name}.{key}".lstrip("."), value) for key, value in given]
        elif inspect.ismethod(thing):
            pending += [(name, thing.__self__), (name, thing.__func__)]
        elif inspect.isfunction(thing):
            pending += [(name, getattr(thing, "__wrapped__", thing))]
            if thing.__globals__.get("__name__", "").partition(".")[0] not in libraries:
                scope = {**sys.modules, **thing.__globals__}  # it may import what it needs
                pending += [(used, scope[used]) for used in _names(thing.__code__) if used in scope]
                pending += inspect.getclosurevars(thing).nonlocals.items()
                pending += inspect.get_annotations(thing).items()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def describe(error: BaseException, path: Path, name: str) -> str:
    """Such as `model.py:14 raised ValueError: ...`, with the last line of that file that ran."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    where = f"{path.name}:{lines[-1] if lines else name}".removesuffix(":")
    reason = str(error).strip().partition("\n")[0][:500]
    return f"{where} raised {type(error).__name__}: {reason}"


@contextmanager
def blamed_on(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except HarnessError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(
            describe(error, path, name),
            "Fix the file, and check that each argument has an --input of the right type.",
        ) from error
