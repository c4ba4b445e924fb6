"""Reads Apple's crash reports: the JSON of an `.ips` file, and the text that Console shows."""

import json
import re

import msgspec

from ireeharness.diagnostics.logs.draft import Draft, Trace
from ireeharness.diagnostics.logs.frame_lines import columns_frame
from ireeharness.diagnostics.logs.lines import clipped
from ireeharness.diagnostics.logs.stops import signal_of_exception, stopped
from ireeharness.results import Frame

_TOOL = "Apple crash report"
_MEMBER = re.compile(
    r'"(exception|faultingThread|threads|usedImages|vmregioninfo|vmRegionInfo)"\s*:\s*'
)
_IN_STACK_GUARD = re.compile(r"--->\s*stack guard", re.IGNORECASE)
_EXCEPTION_TYPE = re.compile(r"Exception Type:\s+(EXC_\w+)(?: \((SIG\w+))?")
_THREAD = re.compile(r"Thread (\d+)( Crashed)?:(?::\s*(.*))?$")
_ADDRESS = re.compile(r"KERN_\w+ at (0x[0-9a-f]+)")


class _Frame(msgspec.Struct, rename="camel"):
    image_index: int = -1
    image_offset: int | None = None
    symbol: str | None = None
    source_file: str | None = None
    source_line: int | None = None


class _Thread(msgspec.Struct):
    name: str | None = None
    queue: str | None = None
    triggered: bool = False
    frames: list[_Frame] = []


class _Image(msgspec.Struct):
    name: str | None = None


class _Exception(msgspec.Struct):
    type: str
    signal: str | None = None
    subtype: str = ""
    message: str = ""


class _Body(msgspec.Struct, rename="camel"):
    exception: _Exception
    faulting_thread: int | None = None
    threads: list[_Thread] = []
    used_images: list[_Image] = []
    vmregioninfo: str = ""


def read(lines: list[str]) -> list[Draft]:
    """A report copied from Console holds both forms, so the text counts only without the JSON."""
    return _from_json("\n".join(lines)) or _from_text(clipped(lines))


def _from_json(text: str) -> list[Draft]:
    if '"EXC_' not in text:
        return []
    drafts = []
    for offset, members in _documents(text):
        try:
            body = msgspec.convert(members, _Body)
        except msgspec.ValidationError:
            continue  # someone else's JSON
        if body.exception.type.startswith("EXC_"):
            drafts.append(_draft(text.count("\n", 0, offset), body))
    return drafts


def _documents(text: str) -> list[tuple[int, dict[str, object]]]:
    """Decodes the members one by one, so that a report that is cut off keeps what it has."""
    documents: list[tuple[int, dict[str, object]]] = []
    position = 0
    while member := _MEMBER.search(text, position):
        name = member[1].replace("vmRegionInfo", "vmregioninfo")
        value, position = _decode(text, member.end())
        # A member that comes again starts the next report. The region is in each one twice.
        if not documents or (name in documents[-1][1] and name != "vmregioninfo"):
            documents.append((member.start(), {}))
        if value is not None:
            documents[-1][1][name] = value
    return documents


def _decode(text: str, start: int) -> tuple[object, int]:
    """The JSON value at `start` and where it ends. Of an unfinished list, the whole items."""
    decoder = json.JSONDecoder()
    items: list[object] = []
    try:
        if not text.startswith("[", start):
            return decoder.raw_decode(text, start)
        while gap := re.compile(r"\s*[\[,]\s*").match(text, start):
            item, start = decoder.raw_decode(text, gap.end())
            items.append(item)
    except (ValueError, RecursionError):
        pass
    return items or None, start


def _draft(line: int, body: _Body) -> Draft:
    images = dict(enumerate(image.name for image in body.used_images))
    traces = [
        Trace(
            thread.name or thread.queue or f"thread {index}",
            thread.triggered or index == body.faulting_thread,
            [_frame(frame, images.get(frame.image_index)) for frame in thread.frames],
        )
        for index, thread in enumerate(body.threads)
    ]
    exception = body.exception
    remarks = f"{exception.subtype}\n{exception.message}\n{body.vmregioninfo}"
    return _crash(line, exception.type, exception.signal, traces, remarks)


def _frame(frame: _Frame, module: str | None) -> Frame:
    source = f"{frame.source_file}:{frame.source_line}" if frame.source_line else None
    return Frame(function=frame.symbol, module=module, offset=frame.image_offset, source=source)


def _from_text(lines: list[str]) -> list[Draft]:
    starts = [(i, match) for i, text in enumerate(lines) if (match := _EXCEPTION_TYPE.search(text))]
    ends = [index for index, _ in starts[1:]] + [len(lines)]
    drafts = []
    for (start, exception), end in zip(starts, ends, strict=False):
        traces: list[Trace] = []
        for text in lines[start:end]:
            if thread := _THREAD.search(text):
                traces.append(Trace(thread[3] or f"thread {thread[1]}", bool(thread[2])))
            elif traces and (frame := columns_frame(text)):
                traces[-1].frames.append(frame.frame)
        remarks = "\n".join(lines[start:end])
        drafts.append(_crash(start, exception[1], exception[2], traces, remarks))
    return drafts


def _crash(line: int, name: str, signal: str | None, traces: list[Trace], remarks: str) -> Draft:
    draft = stopped(line, _TOOL, signal or signal_of_exception(name), traces)
    if _IN_STACK_GUARD.search(remarks) or "stack size exceeded" in remarks:
        draft.kind, draft.label = "stack-overflow", None
        draft.message = f"The stack overflowed ({draft.signal})"
    elif name == "EXC_RESOURCE" and "MEMORY" in remarks:
        draft.kind, draft.label = "memory-limit", None
        draft.message = "The system ended the program for the memory that it used"
    if address := _ADDRESS.search(remarks):
        draft.address = int(address[1], 16)
    draft.thread = next((trace.title for trace in traces if trace.faulting), None)
    draft.details["report"] = name
    return draft
