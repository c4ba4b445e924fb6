"""When two findings are the same failure.

A signature holds offsets into one build of the runtime, and the name of a dispatch in one program.
So each search keeps as much of it as stays put while that search changes what it changes.
"""

import re
from collections.abc import Callable, Sequence

from ireeharness.results import Finding

Mark = tuple[str, ...]
Marker = Callable[[Finding], Mark]

_DISPATCH_NUMBER = re.compile(r"[\w$.-]*_dispatch_\d+")
_SHAPE = re.compile(r"_(?:[\dD]+x)*(?:\d+|D|[a-z]+\d+\w*?(?:x[a-z]+\d+)*)(?=_|$)")


def across_releases(finding: Finding) -> Mark:
    """The kind, and whether the compiler or the run had it; an error's status; abort or fault.

    Old releases have neither symbols nor the probe, so even the site cannot be relied on. A compile
    error keeps its signature, which is made of its words.
    """
    if finding.kind == "compile-error":
        return finding.kind, "compile", finding.signature
    aborted = finding.kind == "crash" and finding.signal == "SIGABRT"
    stage = "compile" if finding.in_compiler else "run"
    return finding.kind, stage, str(finding.details.get("status", "abort" if aborted else ""))


def across_sizes(finding: Finding) -> Mark:
    """That, and the dispatch's operation without its number and shape, or the compiler's frames."""
    if finding.in_compiler:
        return *across_releases(finding), finding.signature
    located = finding.dispatch if finding.site == "kernel" and finding.kind != "hang" else None
    return *across_releases(finding), _SHAPE.sub("", _DISPATCH_NUMBER.sub("", located or ""))


def across_cuts(finding: Finding) -> Mark:
    """The whole signature, but for the dispatch's number."""
    return *across_releases(finding), _DISPATCH_NUMBER.sub("dispatch", finding.signature)


class Names:
    """Names each distinct failure: `crash` for the first of that kind, then `another crash`."""

    def __init__(self, marker: Marker) -> None:
        self._marker = marker
        self._names: dict[Mark, str] = {}

    def of(self, findings: Sequence[Finding]) -> tuple[str, Finding]:
        """A failure that is already known comes before a more specific one that is not."""
        finding = next((f for f in findings if self._marker(f) in self._names), findings[0])
        mark = self._marker(finding)
        if mark not in self._names:
            earlier = sum(known[0] == finding.kind for known in self._names)
            other = f"another {finding.kind}" + (f" ({earlier})" if earlier > 1 else "")
            self._names[mark] = other if earlier else finding.kind
        return self._names[mark], finding
