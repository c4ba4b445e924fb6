"""Reads the last words of IREE, LLVM, libc and the shell."""

import re

from ireeharness.diagnostics.logs import assertions
from ireeharness.diagnostics.logs.draft import Draft, Trace
from ireeharness.diagnostics.logs.frame_lines import columns_frame, sanitizer_frame
from ireeharness.diagnostics.status import CODES, IreeStatus
from ireeharness.results import Details, Kind, Site

SHELL = "shell"
"""The tool of a notice that only names the signal, such as `Segmentation fault (core dumped)`."""

# Between LLVM's banner and its frames come the arguments and a line for each running pass.
_LLVM_PREAMBLE = 40

_STATUS = re.compile(rf"(?:(?<![^\s:])([^\s:]+\.(?:c|cc|h|m)):\d+: |^|: )({CODES})(?:; (.*)|;?$)")
_MISMATCH = re.compile(r"\[FAILED\] (result\[\d+\]): ([^;]*)")
_ABORT = re.compile(
    r"(?:^|\s)((?:free|malloc|realloc|munmap_chunk)\(\): \w.*|double free or corruption.*"
    r"|corrupted (?:size vs\. prev_size|double-linked list).*|\*\*\* stack smashing detected"
    r"|LLVM ERROR: .*|UNREACHABLE executed.*|terminate called .*|libc\+\+abi: terminating.*)"
    r"|malloc: \*\*\* error for object 0x\w+: (.*)"
)
_LLVM_BANNER = re.compile(r"Please report issues to .* crash backtrace|(?:^|\s)Stack dump:$")
_SIGNALS = {
    "segmentation fault": "SIGSEGV",
    "bus error": "SIGBUS",
    "illegal instruction": "SIGILL",
    "floating point exception": "SIGFPE",
    "trace/bpt trap": "SIGTRAP",
    "trace/breakpoint trap": "SIGTRAP",
    "abort trap": "SIGABRT",
    "aborted": "SIGABRT",
}
_NAMES = "|".join(_SIGNALS)
_NOTICE = re.compile(
    rf"(?:Fatal Python error: |^zsh: |: +\d+ )({_NAMES})\b"
    rf"|^({_NAMES})(?:: \d+| +\(core dumped\).*|(?<!aborted))$",
    re.IGNORECASE | re.ASCII,
)


def read(lines: list[str]) -> list[Draft]:
    drafts: list[Draft] = []
    for index, text in enumerate(lines):
        if _LLVM_BANNER.search(text):
            # A crash prints both banners, unless the log was cut between them.
            again = (
                drafts and drafts[-1].tool == "LLVM" and index - drafts[-1].line < _LLVM_PREAMBLE
            )
            if not (again and text.endswith("Stack dump:")):
                drafts.append(_compiler_crash(lines, index))
        elif failed := assertions.at(lines, index):
            drafts.append(_assertion(index, failed))
        elif draft := _status(index, text) or _abort(index, text) or _notice(index, text):
            drafts.append(draft)
    return drafts


def _status(line: int, text: str) -> Draft | None:
    if match := _MISMATCH.search(text):
        return Draft(line, "IREE", "wrong-result", f"{match[1]}: {match[2]}", place=match[1])
    if not (";" in text or ".c" in text) or not (match := _STATUS.search(text)):
        return None
    status = IreeStatus(match[2], match[3] or "")
    kind: Kind = "memory-limit" if status.is_out_of_memory else "error"
    place, details = status.gist or match[1], Details(status=status.code)
    return Draft(line, "IREE", kind, str(status), status.code, place, "runtime", details=details)


def _assertion(line: int, failed: assertions.Assertion) -> Draft:
    where = f" in {failed.file.rpartition('/')[2]}" if failed.file else ""
    message = f"Assertion `{failed.test}` failed{where}"
    site = _site_of_file(failed.file)
    return Draft(line, "assert", "crash", message, None, message, site, signal="SIGABRT")


def _abort(line: int, text: str) -> Draft | None:
    if not (match := _ABORT.search(text)):
        return None
    words = (match[1] or match[2]).lstrip("* ")
    kind: Kind = "crash"
    if re.search(r"bad_alloc|out of memory", words):
        kind = "memory-limit"
    elif "double free detected" in words:
        kind = "use-after-free"
    site: Site = "compiler" if words.startswith(("LLVM", "UNREACHABLE")) else "unknown"
    return Draft(line, "abort", kind, words, words, site=site, signal="SIGABRT")


def _notice(line: int, text: str) -> Draft | None:
    if not (match := _NOTICE.search(text)):
        return None
    signal = _SIGNALS[(match[1] or match[2]).casefold()]
    return Draft(line, SHELL, "crash", f"The program died of {signal}", signal, signal=signal)


def _compiler_crash(lines: list[str], start: int) -> Draft:
    trace, last = Trace("crashing thread", True), start
    for index in range(start + 1, len(lines)):
        if frame := sanitizer_frame(lines[index]) or columns_frame(lines[index]):
            if frame.number < len(trace.frames):
                break
            trace.frames.append(frame.frame)
            last = index
        elif index - last > _LLVM_PREAMBLE:
            break
    return Draft(start, "LLVM", "crash", "The compiler crashed", site="compiler", traces=[trace])


def _site_of_file(path: str) -> Site:
    if re.search(r"iree/task/|/local_task/", path):
        return "scheduler"
    if re.search(r"iree/compiler/|compiler/plugins/|llvm-project/", path):
        return "compiler"
    return "runtime" if "runtime/src/iree/" in path else "unknown"
