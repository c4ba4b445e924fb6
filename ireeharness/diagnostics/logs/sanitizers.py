"""Reads the reports of AddressSanitizer, ThreadSanitizer, LeakSanitizer and UBSan."""

import re

from ireeharness.diagnostics.logs.draft import Draft, Trace
from ireeharness.diagnostics.logs.frame_lines import described, sanitizer_frame
from ireeharness.diagnostics.logs.open_reports import OpenReports
from ireeharness.results import Kind
from ireeharness.units import count

_KINDS: tuple[tuple[str, Kind], ...] = (
    ("race", "race"),
    ("use-after-(?:free|return|scope)|double-free", "use-after-free"),
    ("^stack-overflow", "stack-overflow"),
    ("overflow|underflow|use-after-poison|unknown-crash|negative-size", "out-of-bounds"),
    ("allocation-size|out.of.memory|rss.limit|failed to allocate", "memory-limit"),
    ("leak(?:s|ed)", "memory-growth"),
    ("bad-free|mismatch|param-overlap", "crash"),
)
# The header's words for what the summary calls otherwise.
_LABELS = {
    "attempting double-free": "double-free",
    "attempting free": "bad-free",
    "requested allocation size": "allocation-size-too-big",
    "allocator is out of memory": "out-of-memory",
    "out of memory": "out-of-memory",
    "failed to allocate": "out-of-memory",
}
_SIGNALS = ("SEGV", "BUS", "ILL", "FPE", "ABRT", "TRAP")
_SENTINEL = "libireeharness_sentinel"

_HEADER = re.compile(r"(?:ERROR: (\w+Sanitizer):?|WARNING: ((?:Thread|Memory)Sanitizer):) +(\S.*)")
_SUMMARY = re.compile(r"SUMMARY: (\w+Sanitizer): (.*)")
_UNDEFINED = re.compile(r"(?:^|\s)(\S+?)(?::(\d+)(?::\d+)?)?: runtime error: (.*)")
_LEAK = re.compile(r"(Direct|Indirect) leak of (\d{1,19}) byte\(s\) in (\d{1,19}) object\(s\)")
_LEAKED = re.compile(r"\b\d{1,19} byte(?:\(s\)|s)? leaked in \d{1,19} allocation(?:\(s\)|s)?")
_ASAN_ACCESS = re.compile(r"\b(READ|WRITE) of size (\d{1,19}) at (0x[0-9a-f]+)")
_TSAN_ACCESS = re.compile(
    r"(?i)\b((?:previous )?(?:atomic )?(?:read|write)) of size (\d{1,19}) at (0x[0-9a-f]+) by "
    r"(main thread|thread T\d+)"
)
_TITLE = re.compile(
    r"((?:previously )?(?:allocated|freed) by thread .*) here:$"
    r"|((?:Thread T\d+|Mutex M\d+) .*?)(?: at| here)?:$"
    r"|(Location is .*|As if synchronized via sleep|Address 0x\w+ is located in stack .*?):?$"
)
_REGION = re.compile(r"0x[0-9a-f]+ is located (\d+ bytes .*?(?:region|variable '[^']*'))")
_GLOBAL = re.compile(r"Location is global '([^']*)'")
_THREAD_NAME = re.compile(r"[Tt]hread (T\d+) (?:'([^']+)'|\(([\w.-]+)\))")


def read(lines: list[str]) -> list[Draft]:
    reader = _Reader()
    for index, text in enumerate(lines):
        reader.reports.line = index
        reader.feed(text)
    drafts = [draft for draft in reader.reports.all if draft.tool and not _in_sentinel(draft)]
    # An indirect leak is held by a direct one, unless it is part of a cycle.
    if any(draft.details.get("leak") == "direct" for draft in drafts):
        drafts = [draft for draft in drafts if draft.details.get("leak") != "indirect"]
    return drafts


def _in_sentinel(draft: Draft) -> bool:
    """Whether it is a race on the buffer in which our sentinel collects the threads' stacks.

    TSan sees `backtrace` write there, and not the sentinel's atomics, which order those writes.
    The frames further out are whatever the signal interrupted, so they would blame IREE.
    """
    calls = [trace.frames[:2] for trace in draft.faulting() if len(trace.frames) > 1]
    return draft.kind == "race" and any(
        (callee.function or "").endswith("backtrace") and _SENTINEL in (caller.module or "")
        for callee, caller in calls
    )


class _Reader:
    def __init__(self) -> None:
        self.reports = OpenReports()
        self._leaks_announced = False
        self._bare_leak: Draft | None = None
        """Made of a header, and dropped once more of that report comes."""

    def feed(self, text: str) -> None:
        if "leaked in" in text and (match := _LEAKED.search(text)):
            self._leak_summary(match[0])
        elif "Sanitizer" in text and (match := _HEADER.search(text)):
            self._header(match[1] or match[2], match[3])
        elif "SUMMARY" in text and (match := _SUMMARY.search(text)):
            self._summary(match[1], match[2])
        elif "#" in text and (frame := sanitizer_frame(text)):
            self.reports.add_frame(frame)
        elif "runtime error" in text and (match := _UNDEFINED.search(text)):
            self._undefined(match[1], match[2], match[3])
        elif match := _LEAK.search(text):
            self._leak(match[1].lower(), int(match[2]), int(match[3]))
        elif "of size" in text and (match := _TSAN_ACCESS.search(text)):
            self._tsan_access(match[1].lower(), int(match[2]), int(match[3], 16), match[4])
        elif match := _ASAN_ACCESS.search(text):
            self._asan_access(match[1].lower(), int(match[2]), int(match[3], 16), text)
        elif self.reports.open:
            self._remark(self.reports.open[-1], text)

    def _header(self, tool: str, words: str) -> None:
        if "detected memory leaks" in words:
            self._bare_leak = self._leak_without_stacks("detected memory leaks")
            return
        draft = self.reports.begin(Draft(self.reports.line, tool, "error", ""))
        _classify(draft, words)
        if match := re.search(r"(?:address|on) (0x[0-9a-f]+)", words):
            draft.address = int(match[1], 16)
        if match := re.search(r"\bT\d+\b", words):
            draft.thread = match[0]
        if match := re.search(r"\(pid=(\d{1,19})\)", words):
            draft.process = int(match[1])
        if not (tool == "ThreadSanitizer" and draft.kind in ("race", "use-after-free")):
            pc = re.search(r"\bpc (0x[0-9a-f]+)", words)
            self.reports.begin_stack(
                draft, str(draft.details["report"]), True, int(pc[1], 16) if pc else None
            )

    def _leak_without_stacks(self, words: str) -> Draft:
        message = f"LeakSanitizer: {words}"
        draft = Draft(self.reports.line, "LeakSanitizer", "memory-growth", message, "leak")
        self.reports.all.append(draft)
        return draft

    def _close_leaks(self) -> None:
        self.reports.close(*(draft for draft in self.reports.open if draft.tool == "LeakSanitizer"))
        if self._bare_leak:
            self._bare_leak.tool, self._bare_leak = "", None

    def _leak_summary(self, words: str) -> None:
        self._close_leaks()
        if not self._leaks_announced:
            self._leak_without_stacks(words)
        self._leaks_announced = False

    def _summary(self, tool: str, words: str) -> None:
        if "leaked in" in words:  # cut short
            self._leak_summary(words)
            return
        mine = [draft for draft in self.reports.open if draft.tool in (tool, "")]
        named = [d for d in mine if d.tool and words.startswith(str(d.details.get("report")))]
        draft = (named or mine or [self.reports.begin(Draft(self.reports.line, "", "error", ""))])[
            -1
        ]
        place = re.search(
            r"(?<!\S)(\S+:\d+|\(\S+\+0x\w+\))\S*(?: \(BuildId: \w+\))?(?: in (.+))?$", words
        )
        if not draft.tool:  # the log starts inside the report
            draft.tool = tool
            _classify(draft, words[: place.start()] if place else words)
        if place and not draft.faulting():
            frame = described(f"{place[2] or ''} {place[1]}")
            draft.traces.append(Trace("from the summary", True, [frame]))
        self.reports.close(draft)

    def _undefined(self, file: str, line: str | None, words: str) -> None:
        tool = "UndefinedBehaviorSanitizer"
        self.reports.close(*(draft for draft in self.reports.open if draft.tool == tool))
        overrun = re.search("out of bounds for type|insufficient space", words)
        source = f"{file}:{line}" if line else None
        kind: Kind = "out-of-bounds" if overrun else "error"
        draft = Draft(self.reports.line, tool, kind, f"{tool}: {words}", "undefined behaviour")
        draft.place = draft.source = source
        self.reports.begin_stack(self.reports.begin(draft), "undefined behaviour", True)

    def _leak(self, how: str, size: int, objects: int) -> None:
        self._close_leaks()
        self._leaks_announced = True
        message = f"LeakSanitizer: {size} bytes leaked in {count(objects, 'object')}"
        draft = Draft(self.reports.line, "LeakSanitizer", "memory-growth", message, "leak")
        draft.details = {"leak": how, "bytes": size, "objects": objects}
        self.reports.begin_stack(self.reports.begin(draft), "allocated", True)

    def _asan_access(self, access: str, size: int, address: int, text: str) -> None:
        waiting = [s for s in self.reports.stacks if s.trace.faulting and not s.trace.frames]
        waiting = [s for s in waiting if s.draft.address == address] or waiting
        stack = waiting[-1] if waiting else self.reports.begin_stack(self._headless(), "", True)
        stack.trace.title = f"{access} of {count(size, 'byte')}"
        stack.draft.message += f", a {stack.trace.title}"
        stack.draft.details |= {"access": access, "bytes": size}
        stack.draft.address = address
        if match := re.search(r"thread (T\d+)(?: \(([^)]+)\))?", text):
            stack.draft.thread = match[2] or match[1]

    def _tsan_access(self, access: str, size: int, address: int, thread: str) -> None:
        seen = int(access.startswith("previous"))
        mine = [
            draft
            for draft in self.reports.open
            if draft.tool == "ThreadSanitizer" or not draft.tool
        ]
        due = [d for d in mine if sum(trace.faulting for trace in d.traces) == seen]
        # The two accesses overlap, so the nearest address tells whose second one this is.
        due.sort(key=lambda d: (abs((d.address or address) - address), -d.line))
        draft = due[0] if due else self._headless()
        title = f"{access} of {count(size, 'byte')}"
        draft.message += f" and a {title}" if seen else f" between a {title}"
        if not seen:
            draft.address, draft.thread = address, thread.removeprefix("thread ")
            draft.details |= {"access": access, "bytes": size}
        faulting = not seen or draft.kind != "use-after-free"  # there the earlier access is `free`
        self.reports.begin_stack(draft, f"{title} by {thread}", faulting)

    def _remark(self, draft: Draft, text: str) -> None:
        if match := _REGION.search(text):
            draft.message += f", {match[1]}"
        elif match := re.search(r"signal is caused by a (READ|WRITE)", text):
            draft.details["access"] = match[1].lower()
        elif match := _TITLE.search(text):
            title = re.sub(r" at 0x[0-9a-f]+| \(tid=[^)]*\)", "", match[match.lastindex or 0])
            self.reports.begin_stack(draft, title[0].lower() + title[1:], False)
            if variable := _GLOBAL.search(text):
                draft.variable = variable[1]
            if (name := _THREAD_NAME.search(text)) and name[1] == draft.thread:
                draft.thread = name[2] or name[3]

    def _headless(self) -> Draft:
        """A report whose header is missing. It counts only if a summary names it."""
        return self.reports.begin(Draft(self.reports.line, "", "error", ""))


def _classify(draft: Draft, words: str) -> None:
    """Takes the kind from a header or a summary, such as `SEGV on unknown address`."""
    words = re.split(r" \(pid=| on (?:unknown )?(?:address|0x)|:? \(|: | 0x", words)[0].strip(" :")
    report = next((label for start, label in _LABELS.items() if words.startswith(start)), words)
    draft.details["report"] = report
    draft.message = f"{draft.tool}: {report}{draft.message}"
    if report in _SIGNALS:
        draft.kind = "crash"
        draft.signal = draft.label = f"SIG{report}"
        return
    draft.kind = next((kind for pattern, kind in _KINDS if re.search(pattern, report)), "error")
    if draft.kind in ("crash", "error"):
        draft.label = report
