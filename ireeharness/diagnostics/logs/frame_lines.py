"""Reads one line of a backtrace, in each tool's spelling."""

import re
from typing import NamedTuple

from ireeharness.results import Frame

# Without symbols, a tool names the nearest exported function. None is this long.
_LONGEST_FUNCTION = 1 << 17

_HEX = r"0x[0-9a-fA-F]{1,16}\b"
_NUMBERED = re.compile(rf"(?:^|\s)#(\d{{1,7}})\s+(?:({_HEX})\s*(?:in\s+)?)?(.*)")
_BUILD_ID = re.compile(r"\s*\(BuildId: \w*\)?$")
_MODULE = re.compile(
    rf"(?:^|\s)\((?:([^()]+?)(?: \(deleted\))?(?::(?:arm64e?|x86_64h?))?\+({_HEX})"
    rf"|<unknown module>|({_HEX}))\)$"
)
_SOURCE = re.compile(
    r"(?:^|\s)(?:(/[^:()<>]+|\S+?):(\d+)(?::\d+)?|(/[^:()<>]+|\S+\.(?:c|cc|cpp|h|inc|S)|<null>))$"
)
_GDB_PLACE = re.compile(r"(?<=\))\s+(?:at ([^()]+?):(\d+)(?:\s.*)?|from ([^()]+))$")
_LLDB = re.compile(rf"\bframe #(\d{{1,7}}): ({_HEX})\s*(?:([^`]*)`(.*))?")
_LLDB_SOURCE = re.compile(r" at (\S+?):(\d+)(?::\d+)?(?: \[\w+\])*$")
_COLUMNS = re.compile(rf"\s*(\d{{1,7}})\s+(\S+(?: \S+)*?)\s+({_HEX})\s*(.*)")
_COLUMNS_SYMBOL = re.compile(r"(.*) \+ (\d{1,19})(?: \((\S+):(\d+)\))?")


class Numbered(NamedTuple):
    number: int
    address: int | None
    frame: Frame


def sanitizer_frame(line: str) -> Numbered | None:
    """`#1 0x4f in name file.c:3:9 (module+0x4f)`, where any part may be missing. LLVM's too."""
    if not (match := _NUMBERED.search(line)) or gdb_frame(line):
        return None
    address = _number(match[2])
    rest = _BUILD_ID.sub("", match[3])
    if address is None and not _MODULE.search(rest):
        return None
    return Numbered(int(match[1]), address, described(rest, address))


def described(text: str, address: int | None = None) -> Frame:
    """The frame that a sanitizer describes as `name file.c:3:9 (module+0x4f)`."""
    module, offset, source = None, address, None
    if match := _MODULE.search(text):
        module, text = match[1], text[: match.start()]
        offset = _number(match[2] or match[3]) if match[2] or match[3] else address
    if match := _SOURCE.search(text):
        source, text = _source(match[1], match[2]), text[: match.start()]
    function = re.sub(rf"\+{_HEX}$", "", text.strip())
    return _frame(function, module, offset, source)


def gdb_frame(line: str) -> Numbered | None:
    """`#1  0x4f in name (arguments) at file.c:3`, or `from module`."""
    if not (match := _NUMBERED.search(line)):
        return None
    frame = gdb_call(match[3], _number(match[2]))
    return Numbered(int(match[1]), _number(match[2]), frame) if frame else None


def gdb_call(text: str, address: int | None) -> Frame | None:
    """What follows the number and the address in one of gdb's frames."""
    if text.startswith("<signal handler called>"):
        return Frame(function="<signal handler called>")
    module, source = None, None
    if place := _GDB_PLACE.search(text):
        text, module, source = text[: place.start()], place[3], _source(place[1], place[2])
    # The arguments are either none or `name=value`, which a C++ parameter list never is.
    arguments = re.search(r" \((?:\)$|[\w$@#.]+=|\.\.\.\)$)", text)
    if not arguments or not text.endswith(")"):
        return None
    # An address in a module is of no use without the module's base, which gdb does not print.
    return _frame(text[: arguments.start()], module, None if module else address, source)


def lldb_frame(line: str) -> Numbered | None:
    """``frame #1: 0x4f module`name(arguments) + 8 at file.c:3:9``"""
    if not (match := _LLDB.search(line)):
        return None
    text, source = match[4] or "", None
    if place := _LLDB_SOURCE.search(text):
        text, source = text[: place.start()], _source(place[1], place[2])
    text = text.rpartition(" [inlined] ")[2]
    function = re.split(r"\([\w$]+=| \+ \d+| \[\w+\]$", text)[0]
    if function.startswith("___lldb_unnamed_symbol"):
        function = ""
    address = _number(match[2])
    frame = _frame(function, match[3], None if match[3] else address, source)
    return Numbered(int(match[1]), address, frame)


def columns_frame(line: str) -> Numbered | None:
    """`1  module  0x4f name + 8 (file.c:3)`: Apple's text reports, and LLVM's without symbols."""
    if not (match := _COLUMNS.match(line)):
        return None
    module, address = match[2].strip("?"), _number(match[3])
    function, offset, source = "", None if module else address, None
    if symbol := _COLUMNS_SYMBOL.match(match[4]):
        source = _source(symbol[3], symbol[4])
        if symbol[1].startswith("0x"):
            offset = int(symbol[2]) if module else address
        elif int(symbol[2]) < _LONGEST_FUNCTION:
            function = symbol[1]
    return Numbered(int(match[1]), address, _frame(function, module, offset, source))


def _frame(function: str, module: str | None, offset: int | None, source: str | None) -> Frame:
    name = None if function in ("", "??", "???", "<null>", "<redacted>") else function
    if name and not module:
        offset = None  # a bare address adds nothing to a name
    return Frame(function=name, module=module or None, offset=offset, source=source)


def _source(file: str | None, line: str | None) -> str | None:
    # IREE's kernels give `-` when the compiler was not asked to keep their sources.
    if not file or not line or line == "0" or file in ("-", "??", "<null>", "<unknown>"):
        return None
    return f"{file}:{line}"


def _number(text: str | None) -> int | None:
    return int(text, 16) if text else None
