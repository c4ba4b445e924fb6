"""Reads sessions of gdb and lldb."""

import re
from collections.abc import Iterator

from ireeharness.diagnostics.logs.draft import Draft, Trace
from ireeharness.diagnostics.logs.frame_lines import Numbered, gdb_call, gdb_frame, lldb_frame
from ireeharness.diagnostics.logs.stops import signal_of_exception, stopped

# gdb wraps a frame at the terminal's width, an argument to a line at worst.
_MOST_WRAPPED_LINES = 24

_GDB_STOP = re.compile(
    r"(?:Thread ([\d.]+)(?: \"(.*)\")?|Program) (received|terminated with) signal (SIG\w+)"
)
_GDB_BREAK = re.compile(r"(?:^|hit )(?:Temporary breakpoint|Breakpoint|Catchpoint) [\d.]+(?:,| \()")
_GDB_THREAD = re.compile(r"\bThread ([\d.]+) \((?:Thread|LWP|process) [^\"]*(?:\"(.*)\".*)?\):$")
_GDB_CURRENT = re.compile(r"\[Current thread is ([\d.]+)")
_LLDB_THREAD = re.compile(r"(?:^|\s)thread #(\d+)(?=[,:]|$)(.*)")
_LLDB_FAULT = re.compile(r"stop reason = (?:signal (SIG\w+)|(EXC_\w+)|(hit program assert))")
_LLDB_ADDRESS = re.compile(r"address[=:] ?(0x[0-9a-f]+)")
_UNREADABLE = "error reading variable: Cannot access memory"


class _Stop:
    """One time that the program stood still, and the backtraces that were taken then."""

    def __init__(self, line: int, tool: str, signal: str | None = None) -> None:
        self.line, self.tool, self.signal = line, tool, signal
        self.address: int | None = None
        self.culprit: str | None = None
        """The number of the thread that got the signal."""
        self.names: dict[str | None, str] = {}
        self.frames: dict[str | None, dict[int, Numbered]] = {}
        self.selected: str | None = None
        self.on_purpose = False
        self.stack_unreadable = False

    def select(self, thread: str | None, name: str | None = None) -> None:
        self.selected = thread
        if name:
            self.names[thread] = name

    def add(self, frame: Numbered) -> None:
        # By number, since a session often prints a frame twice: `bt`, then `thread apply all bt`.
        self.frames.setdefault(self.selected, {})[frame.number] = frame

    def draft(self) -> Draft | None:
        if self.on_purpose or not (self.signal or any(len(f) > 1 for f in self.frames.values())):
            return None
        culprit = self.culprit
        if culprit is None and self.frames:
            # `Program received` names no thread: it is the one whose top frame was shown.
            shown = self.frames.get(None, {}).get(0)
            same = (t for t, f in self.frames.items() if t and shown and f.get(0) == shown)
            if culprit := next(same, None):
                del self.frames[None]
            elif None not in self.frames and (self.signal or len(self.frames) == 1):
                culprit = "1" if "1" in self.frames else next(iter(self.frames))
        traces = [
            Trace(
                self.names.get(thread) or f"thread {thread or ''}".strip(),
                thread == culprit,
                [frames[number].frame for number in sorted(frames)],
            )
            for thread, frames in self.frames.items()
        ]
        draft = stopped(self.line, self.tool, self.signal, traces, self.stack_unreadable)
        draft.address = self.address
        draft.thread = next(
            (t.title for t in draft.faulting() if t.title in self.names.values()), None
        )
        return draft


def read(lines: list[str]) -> list[Draft]:
    return [draft for stop in (*_gdb(lines), *_lldb(lines)) if (draft := stop.draft())]


def _gdb(lines: list[str]) -> Iterator[_Stop]:
    stop = _Stop(0, "gdb")
    for index, text in enumerate(lines):
        if "signal SIG" in text and (match := _GDB_STOP.search(text)):
            if match[3] == "received" or match[4] != stop.signal:
                yield stop
                stop = _Stop(index, "gdb", match[4])
                stop.culprit = match[1]
                stop.select(match[1], match[2])
        elif "point" in text and _GDB_BREAK.search(text):
            yield stop
            stop = _Stop(index, "gdb")
            stop.on_purpose = True
        elif match := _GDB_THREAD.search(text):
            stop.select(match[1], match[2])
        elif match := _GDB_CURRENT.search(text):  # of a core file, after its top frame
            stop.culprit = stop.selected = match[1]
            if None in stop.frames:
                stop.frames[match[1]] = stop.frames.pop(None)
        elif text.startswith("(gdb)"):
            chosen = re.match(r"\(gdb\) t(?:hread)? (\d+)$", text)
            stop.select(chosen[1] if chosen else stop.culprit)
        elif "#" in text and (frame := gdb_frame(_unwrapped(lines, index))):
            if not stop.signal and not stop.frames:
                stop.line = index
            stop.add(frame)
            stop.stack_unreadable |= frame.number == 0 and _UNREADABLE in text
        elif stop.signal and not stop.frames and (frame := _stop_frame(lines, index)):
            stop.add(frame)
    yield stop


def _stop_frame(lines: list[str], index: int) -> Numbered | None:
    """The top frame, which gdb shows without a number when the program stops."""
    if not re.match(r"0x[0-9a-f]+ in |[\w:~]\S* \(", lines[index]):
        return None
    pc, _, call = _unwrapped(lines, index).partition(" in ")
    address = int(pc, 16) if re.fullmatch(r"0x[0-9a-f]+", pc) else None
    frame = gdb_call(call if address is not None else _unwrapped(lines, index), address)
    return Numbered(0, address, frame) if frame else None


def _unwrapped(lines: list[str], index: int) -> str:
    text = lines[index]
    for following in lines[index + 1 : index + _MOST_WRAPPED_LINES]:
        unfinished = text.count("(") > text.count(")") and re.match(r"\s+[^#\s]", following)
        if not unfinished and not re.match(r"\s+(?:at \S+:\d+$|from [/.]|\(\w+=|\(\))", following):
            break
        text += ("" if text.endswith("(") else " ") + following.strip()
    return text


def _lldb(lines: list[str]) -> Iterator[_Stop]:
    stop = _Stop(0, "lldb")
    for index, text in enumerate(lines):
        if re.search(r"\bProcess \d+ (?:stopped|launched|resuming)", text):
            yield stop
            stop = _Stop(index, "lldb")
        elif match := _LLDB_THREAD.search(text):
            name = re.search(r"(?:name|queue) = '([^']*)'", match[2])
            stop.select(match[1], name[1] if name else None)
            if stop.signal:
                continue
            if fault := _LLDB_FAULT.search(match[2]):
                stop.signal = fault[1] or (signal_of_exception(fault[2]) if fault[2] else "SIGABRT")
                stop.line, stop.culprit, stop.on_purpose = index, match[1], False
                if address := _LLDB_ADDRESS.search(match[2]):
                    stop.address = int(address[1], 16)
            elif "stop reason" in match[2]:  # a breakpoint, a step, or a sanitizer's own report
                stop.on_purpose = True
        elif "frame #" in text and (frame := lldb_frame(text)):
            stop.add(frame)
    yield stop
