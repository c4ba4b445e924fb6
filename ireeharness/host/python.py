"""Calls a function of ours in another Python process, to keep JAX and IREE out of this one."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache, child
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

_ERRORS = {error.__name__: error for error in (UsageError, CannotTest)}


def module_command(module: str) -> list[str]:
    """Like `python -m module`, but unaffected by the working directory."""
    return [sys.executable, "-P", "-c", _BOOT, str(PACKAGE), module]


def call_in_child(target: str, /, **arguments: object) -> Any:
    """Calls `module:function` with JSON arguments (a path becomes a string) for a JSON result."""
    with cache.scratch() as folder:
        request, reply = folder / "request.json", folder / "reply.json"
        request.write_text(json.dumps([target, arguments], default=str))
        argv = [*module_command("ireeharness.host.python"), str(request), str(reply)]
        ended = child.run(argv, env={"JAX_PLATFORMS": "cpu", "TOKENIZERS_PARALLELISM": "false"})
        if ended.stopped == "memory":
            raise CannotTest(
                f"{target} needs more than the {format_size(ended.memory_limit)} that is free",
                "Use a smaller size or a larger machine.",
            )
        if not reply.exists():
            last_lines = "\n".join(ended.output.strip().splitlines()[-12:])
            raise CannotTest(
                f"{target} ended with {child.describe_exit(ended.returncode)}:\n{last_lines}"
            )
        error, result = json.loads(reply.read_text())
    if error:
        raise _ERRORS[error](*result)
    return result


def _serve(request: Path, reply: Path) -> None:
    target, arguments = json.loads(request.read_text())
    module, _, function = target.partition(":")
    try:
        answer = [None, getattr(importlib.import_module(module), function)(**arguments)]
    except (UsageError, CannotTest) as error:
        kind = UsageError if isinstance(error, UsageError) else CannotTest
        answer = [kind.__name__, [error.cause, error.next_step]]
    reply.write_text(json.dumps(answer))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), Path(sys.argv[2]))
