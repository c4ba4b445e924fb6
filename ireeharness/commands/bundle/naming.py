"""A bundle runs in a scratch folder, which is gone by the time that its findings are read."""

from collections.abc import Sequence

from msgspec.structs import replace

from ireeharness.results.finding import Finding, Stack


def renamed(findings: Sequence[Finding], old: str, new: str) -> list[Finding]:
    """The findings, with another start to the paths of their sources."""

    def source(text: str | None) -> str | None:
        return text and text.replace(old, new)

    def stack(one: Stack) -> Stack:
        return replace(one, frames=tuple(replace(f, source=source(f.source)) for f in one.frames))

    return [
        replace(finding, source=source(finding.source), stacks=tuple(map(stack, finding.stacks)))
        for finding in findings
    ]
