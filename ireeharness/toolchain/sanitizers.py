"""The sanitizer runtimes: whether they work here, and the options that they run under."""

import functools
import os
import sys
from pathlib import Path

from ireeharness.errors import CannotTest
from ireeharness.host import child, sentinel
from ireeharness.results import Sanitizer
from ireeharness.toolchain import build

# The sentinel reports signals, on stacks of its own, so that a crash is the same in every lane.
_COMMON = (
    "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:handle_sigill=0:handle_abort=0"
    ":use_sigaltstack=0:allocator_may_return_null=1:color=never"
)
_OPTIONS = {
    # A program's own runtime comes after the probe, which does not stand in for malloc.
    "asan": f"{_COMMON}:verify_asan_link_order=0:alloc_dealloc_mismatch=0",
    # The report is the finding. An exit status for it would make a second one.
    "tsan": f"{_COMMON}:exitcode=0",
}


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


def asan_runtime() -> tuple[Path, ...]:
    """What to preload. Raises `CannotTest` if it is not installed, or does not start."""
    preload = tuple(build.flavour("asan").preload)
    if not can_find_leaks(preload) and (failure := _failure_to_start(preload, leaks=False)):
        raise CannotTest(
            f"ASan's runtime {preload[0]} does not start here: {failure}",
            "Lift `ulimit -v`, or name a newer compiler in CC and CXX.",
        )
    return preload


def can_find_leaks(preload: tuple[Path, ...]) -> bool:
    """LeakSanitizer stops the threads with ptrace, which some containers forbid."""
    return sys.platform == "linux" and not (preload and _failure_to_start(preload, leaks=True))


@functools.cache
def _failure_to_start(preload: tuple[Path, ...], leaks: bool) -> str | None:
    options = {"ASAN_OPTIONS": f"detect_leaks={leaks:d}"}
    ended = child.run(["true"], env=sentinel.preloading(preload) | options, timeout=60)
    if ended.returncode == 0:
        return None
    return ended.output.strip().partition("\n")[0] or child.describe_exit(ended.returncode)
