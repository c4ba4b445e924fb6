"""Tells a failure of a linker that we put in from a failure of the compiler.

iree-compile reports both as an error in the program, and a linker's crash reads like its own. It
gives the linker's command to a shell, so ours is wrapped in a function that keeps a record of each
link. IREE's embedded linker, and one that the user names, do not go through that function.
"""

import re
import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path

from ireeharness.apple.targets import SYSTEM_LINKER_VARIABLE
from ireeharness.errors import CannotTest
from ireeharness.host import cache

_RECORD = "ireeharness-link."
_UNFINISHED = "The linker did not finish."
_FAILED = "The linker ended with status "
_QUOTED_LENGTH = 400


def recorded(env: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """`env`, in which any linker of ours leaves its record in `scratch`."""
    if not (command := env.get(SYSTEM_LINKER_VARIABLE)):
        return dict(env)
    record = f"{shlex.quote(str(scratch / _RECORD))}$$"  # several links may run at once
    script = (
        f'link() {{ echo {_UNFINISHED} >{record}; if {{ {command} "$@"; }} >>{record} 2>&1; '
        f'then : >{record}; else echo "{_FAILED}$?." >>{record}; false; fi; }}; link'
    )
    return {**env, SYSTEM_LINKER_VARIABLE: script}


def failure(scratch: Path, compiler_hung: bool) -> str:
    """What a link that failed has printed, and how it ended. Empty if none failed.

    One that is still under way counts only if the compiler hung, as it then waits for that link.
    """
    for file in sorted(scratch.glob(f"{_RECORD}*")):
        first, _, said = file.read_text(errors="replace").partition("\n")
        if _FAILED in said:
            return said
        if first and compiler_hung:
            return f"{said}{first}\n"
    return ""


def cannot_link(program: Path, said: str, compilers_output: str) -> CannotTest:
    """`said` is from `failure`."""
    log = cache.store("log", "link.log", f"{said}\n{compilers_output}".encode())
    words, _, ending = said.strip().rpartition("\n")
    words = re.sub(r"(?m)^Traceback \(most recent call last\):\n(?: .*\n)*", "", words)
    first_error = words.partition("\n\n")[0]
    quoted = textwrap.shorten(first_error, _QUOTED_LENGTH, placeholder="…")
    return CannotTest(
        f"ireeharness could not link the kernels of {program.name}. {ending} {quoted}".strip(),
        "That says nothing of the program or of IREE. For an Apple target, check Xcode and any "
        f"IREEHARNESS_LD_* variable. Otherwise please report it, with {log}",
    )
