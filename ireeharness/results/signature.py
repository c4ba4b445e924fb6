"""The identity of a fault: equal in every run that shows it, and readable in a report."""

import re
from collections.abc import Iterable
from typing import get_args

from ireeharness.results.finding import Finding, Kind

_SPECIFICITY = {kind: rank for rank, kind in enumerate(get_args(Kind))}

# What changes between runs of one fault. Digits in names, `file:line` and `module+0x1f` do not.
_VARYING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\s+", " "),
        (r"(?<![\w./+-])(?:[\w.~+-]*/)+(?=[\w.])", ""),  # folders differ between machines
        (r"iree_dylib_[\w.]+", "iree_dylib"),
        (r"\btmp[a-z0-9_]{8}\b", "tmp"),
        (r"(?<![\w+])0x[0-9a-fA-F]+\b", "ADDR"),
        (r"==\d+==", ""),
        (r"\bT\d+\b", "T"),
        (r"(?i)\b(thread|worker|lwp|pid|tid|process)[ =#-]+\d+\b", r"\1"),
        (r"(?i)\b(size|offset|length|end|capacity|index|seed)([ =:]+)-?\d+\b", r"\1\2N"),
        (r"(?<![\w.:])\d+(?:[.,]\d+)*(?=[ -]?(?:bytes?|[KMGT]i?B|[Bb]|[mnu]?s|seconds?)\b)", "N"),
    )
]

# The fields that a later sighting may supply when the first one lacks them.
_OPTIONAL = ("dispatch", "source", "stacks", "log")


def signature(kind: Kind, *parts: object) -> str:
    """Joins what tells one fault from another, such as `race: main_dispatch_0 | model.py:41`.

    Empty parts are left out. So are addresses, thread numbers, folders and sizes inside a part.
    """
    stable = (_stabilize(str(part)) for part in parts if part is not None)
    joined = " | ".join(part for part in stable if part)
    return f"{kind}: {joined}" if joined else kind


def merge(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each signature, with the counts added and the most specific kind first.

    The first sighting is the one kept, so that its seed, step and log still belong together.
    """
    merged: dict[str, Finding] = {}
    for finding in findings:
        first = merged.get(finding.signature)
        merged[finding.signature] = finding if first is None else _combine(first, finding)
    return sorted(merged.values(), key=lambda finding: _SPECIFICITY[finding.kind])


def _combine(first: Finding, later: Finding) -> Finding:
    gaps = {name: getattr(later, name) for name in _OPTIONAL if not getattr(first, name)}
    if first.site == "unknown":
        gaps["site"] = later.site
    return first.replace(count=first.count + later.count, **gaps)


def _stabilize(text: str) -> str:
    for pattern, replacement in _VARYING:
        text = pattern.sub(replacement, text)
    return text.strip()
