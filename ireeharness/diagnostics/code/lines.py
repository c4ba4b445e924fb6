"""Finds an instruction's source line, through inlining, where its file has line tables."""

import re
import shutil
from pathlib import Path

from ireeharness.host import child
from ireeharness.results import Frame

_TOOLS = ("llvm-addr2line", "addr2line")
_FRAME = re.compile(r"^(.+)\n(?!\?\?)(.+:[1-9]\d*)(?: \(discriminator \d+\))?$", re.MULTILINE)


def inlined_at(path: Path, address: int) -> tuple[Frame, ...]:
    """The innermost first. Empty without line tables, or without a tool that reads them."""
    tool = next(filter(None, map(shutil.which, _TOOLS)), None)
    if tool is None:
        return ()
    ended = child.run([tool, "--functions", "--inlines", "--demangle", "-e", path, hex(address)])
    found = _FRAME.findall(ended.output) if ended.returncode == 0 else []
    return tuple(Frame(function=function, source=source) for function, source in found)
