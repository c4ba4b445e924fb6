"""Calls a function of ours in another Python process, to keep JAX and IREE out of this one."""

import pickle
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ireeharness.errors import CannotTest, HarnessError
from ireeharness.host import cache, child, sentinel, trouble
from ireeharness.locations import PACKAGE
from ireeharness.units import format_size

# Loads this very copy of the package, without putting its neighbours on the child's path.
_BOOT = """\
import importlib.util, runpy, sys
folder, module = sys.argv.pop(1), sys.argv.pop(1)
spec = importlib.util.spec_from_file_location("ireeharness", folder + "/__init__.py")
sys.modules["ireeharness"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["ireeharness"])
runpy.run_module(module, run_name="__main__")
"""
ENV = {"JAX_PLATFORMS": "cpu", "TOKENIZERS_PARALLELISM": "false"}
_REQUEST, REPLY, _STACKS = "request", "reply", "stacks"


def module_command(module: str) -> list[str]:
    """Like `python -m module`, but unaffected by the working directory."""
    return [sys.executable, "-P", "-c", _BOOT, str(PACKAGE), module]


def call_in_child(target: str, /, **arguments: object) -> Any:
    """Calls `module:function` in a child. The arguments, the result and our errors are pickled."""
    with cache.scratch() as folder:
        write_request(folder, target, arguments)
        ended = child.run([*module_command("ireeharness.host.python"), folder], env=ENV, who=target)
        return result_of(target, folder, ended)


def write_request(folder: Path, target: str, arguments: object) -> None:
    _write(folder / _REQUEST, (target, arguments))


def result_of(target: str, folder: Path, ended: child.Ended | None) -> Any:
    """`ended` is `None` for a child that lives on."""
    if ended and ended.stopped == "memory":
        raise CannotTest(
            f"{target} needs more than the {format_size(ended.memory_limit)} that is free",
            "Use a smaller size or a larger machine.",
        )
    if ended and not (folder / REPLY).exists():
        if (stacks := folder / _STACKS).exists():
            space, data = sentinel.mapped(stacks.read_text(errors="replace"))
            trouble.require_none(trouble.Failure(target, "", address_space=space, data=data))
        last_lines = "\n".join(ended.output.strip().splitlines()[-12:])
        raise CannotTest(
            f"{target} ended with {child.describe_exit(ended.returncode)}:\n{last_lines}"
        )
    result = pickle.loads((folder / REPLY).read_bytes())
    if isinstance(result, HarnessError):
        trouble.require_none(trouble.Failure(target, result.cause), folder)
        raise result
    return result


def _write(path: Path, content: object) -> None:
    """The file is whole once it is there."""
    (draft := path.with_suffix(".draft")).write_bytes(
        pickle.dumps(content, pickle.HIGHEST_PROTOCOL)
    )
    draft.rename(path)


@contextmanager
def _measured_on_failure(target: str, folder: Path) -> Iterator[None]:
    """Under a limit on memory, tells whether the call had met it when it crashed or raised.

    The parent's samples cannot: XLA's threads take a gigabyte of address space between two of them.
    """
    if not trouble.is_memory_limited():
        yield
        return
    from ireeharness import _native

    _native.arm(str(folder / _STACKS))
    try:
        yield
    except Exception as error:
        names_its_cause = isinstance(error, HarnessError) and type(error) is not CannotTest
        if not names_its_cause:
            trouble.require_spare_memory(target)
        raise


def serve(folder: Path) -> None:
    target, arguments = pickle.loads((folder / _REQUEST).read_bytes())
    try:
        with _measured_on_failure(target, folder):
            result = pkgutil.resolve_name(target)(**arguments)
    except HarnessError as error:
        result = error
    _write(folder / REPLY, result)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
