"""The sanitizer runtimes: whether they work here, and the options that they run under."""

import functools
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from ireeharness.errors import CannotTest
from ireeharness.host import child, sentinel
from ireeharness.results import Sanitizer
from ireeharness.toolchain import build

# On Darwin a sanitizer would abort after its report, and would take itself out of the environment,
# which a framework build of Python needs again as it executes itself.
_AS_ON_LINUX = "abort_on_error=0:strip_env=0"
# The sentinel reports signals, on stacks of its own, so that a crash is the same in every lane.
_COMMON = (
    "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:handle_sigill=0:handle_abort=0"
    f":use_sigaltstack=0:allocator_may_return_null=1:color=never:{_AS_ON_LINUX}"
)
_OPTIONS = {
    # A program's own runtime comes after the probe, which does not stand in for malloc.
    "asan": f"{_COMMON}:verify_asan_link_order=0:alloc_dealloc_mismatch=0",
    # The report is the finding. An exit status for it would make a second one.
    "tsan": f"{_COMMON}:exitcode=0",
}

_WRITE_TO_HEAP = """\
import ctypes, sys
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
ctypes.memset(libc.malloc(8), 0, int(sys.argv[1]))
"""
_HELP = re.compile(r"^Available flags for (Address|Thread)Sanitizer:\n(?:\t.*\n)*", re.MULTILINE)


def environment(sanitizer: Sanitizer, *, leaks: bool, leaks_at_exit: bool) -> dict[str, str]:
    """The user's own options come after ours, and so win."""
    if sanitizer == "plain":
        return {}
    variable, ours = f"{sanitizer.upper()}_OPTIONS", _OPTIONS[sanitizer]
    if sanitizer == "asan":
        ours += f":detect_leaks={leaks:d}:leak_check_at_exit={leaks_at_exit:d}"
    variables = {variable: ":".join(filter(None, [ours, os.environ.get(variable)]))}
    # LeakSanitizer cannot see the pointers in Python's own arenas.
    return variables | {"PYTHONMALLOC": "malloc"} if leaks else variables


def asking_for_help(sanitizer: Sanitizer, env: Mapping[str, str]) -> dict[str, str]:
    """Has the sanitizer list its options as it starts, where the probe cannot go."""
    variable = f"{sanitizer.upper()}_OPTIONS"
    options = [_AS_ON_LINUX, env.get(variable), os.environ.get(variable), "help=1"]
    return {variable: ":".join(filter(None, options))}


def without_help(output: str) -> tuple[str, Sanitizer]:
    """The rest of the output, and the sanitizer that gave its list; `plain` if none did."""
    if not (listed := _HELP.search(output)):
        return output, "plain"
    return _HELP.sub("", output), "asan" if listed[1] == "Address" else "tsan"


def asan_runtime() -> tuple[Path, ...]:
    """What to preload. Raises `CannotTest` if it is not installed, or does not work here."""
    preload = tuple(build.flavour("asan").preload)
    if not can_find_leaks(preload):
        _require_working(preload)
    return preload


def can_find_leaks(preload: tuple[Path, ...]) -> bool:
    """LeakSanitizer stops the threads with ptrace, which some containers forbid."""
    return sys.platform == "linux" and (not preload or _starts_seeking_leaks(preload))


def write_to_heap(preload: tuple[Path, ...], size: int) -> child.Ended:
    """Has this Python, started as a worker is, write so many bytes to a block of eight."""
    options = environment("asan", leaks=False, leaks_at_exit=False)
    options["ASAN_OPTIONS"] += ":symbolize=0"
    argv = [sys.executable, "-I", "-S", "-c", _WRITE_TO_HEAP, str(size)]
    return child.run(argv, env=sentinel.preloading(preload) | options, timeout=60)


def not_starting(preload: tuple[Path, ...], ended: child.Ended) -> CannotTest:
    failure = ended.output.strip().partition("\n")[0] or child.describe_exit(ended.returncode)
    return CannotTest(
        f"ASan's runtime {preload[0]} does not start here: {failure}",
        "Lift `ulimit -v`, or name a newer compiler in CC and CXX.",
    )


@functools.cache
def _require_working(preload: tuple[Path, ...]) -> None:
    ended = write_to_heap(preload, 9)
    if "heap-buffer-overflow" in ended.output:
        return
    if ended.returncode == 0:
        raise CannotTest(
            f"ASan's runtime {preload[0]} missed an overflow in {sys.executable}",
            "Use a Python that lets libraries be preloaded, such as Homebrew's or python.org's. "
            "The tsan lane checks the kernels' bounds without it.",
        )
    raise not_starting(preload, ended)


@functools.cache
def _starts_seeking_leaks(preload: tuple[Path, ...]) -> bool:
    env = sentinel.preloading(preload) | {"ASAN_OPTIONS": "detect_leaks=1"}
    return child.run(["true"], env=env, timeout=60).returncode == 0
