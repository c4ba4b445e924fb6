"""Calls a function of ours in another Python process, to keep JAX and IREE out of this one."""

import pickle
import pkgutil
import sys
from pathlib import Path
from typing import Any

from ireeharness.errors import CannotTest, HarnessError
from ireeharness.host import cache, child, trouble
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


def module_command(module: str) -> list[str]:
    """Like `python -m module`, but unaffected by the working directory."""
    return [sys.executable, "-P", "-c", _BOOT, str(PACKAGE), module]


def call_in_child(target: str, /, **arguments: object) -> Any:
    """Calls `module:function` in a child. The arguments, the result and our errors are pickled."""
    with cache.scratch() as folder:
        request, reply = folder / "request", folder / "reply"
        request.write_bytes(pickle.dumps((target, arguments), pickle.HIGHEST_PROTOCOL))
        argv = [*module_command("ireeharness.host.python"), str(request), str(reply)]
        env = {"JAX_PLATFORMS": "cpu", "TOKENIZERS_PARALLELISM": "false"}
        ended = child.run(argv, env=env, who=target)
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
        result = pickle.loads(reply.read_bytes())
        if isinstance(result, HarnessError):
            trouble.require_none(trouble.Failure(target, result.cause), folder)
            raise result
    return result


def _serve(request: Path, reply: Path) -> None:
    target, arguments = pickle.loads(request.read_bytes())
    try:
        result = pkgutil.resolve_name(target)(**arguments)
    except HarnessError as error:
        result = error
    reply.write_bytes(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), Path(sys.argv[2]))
