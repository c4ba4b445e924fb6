"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ireeharness.results import Finding, Verdict, culprit_wording, wording

_LONGEST_TEXT = 1000
# An underscore inside a word is plain text, and names of dispatches are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S*[:/])|(?<=www)\.")


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def facts(pairs: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- **{label}:** {text(value)}" for label, value in pairs)


def culprit(verdict: Verdict) -> Iterator[str]:
    """The blocks that follow its line."""
    yield facts(wording.culprit_facts(verdict))
    if verdict.culprit and verdict.culprit.command:
        yield culprit_wording.command_text(verdict.culprit)
        yield code(verdict.culprit.command)


def folded_stacks(finding: Finding, longest: int) -> str:
    stacks = wording.stacks_text(finding)[:longest]
    return stacks and f"<details><summary>Stacks</summary>\n\n{code(stacks)}\n\n</details>"


def code(words: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", words))])
    return f"{fence}text\n{wording.printable(words)}\n{fence}"


def text(words: str) -> str:
    """One line that Markdown shows as it is."""
    line = " ".join(wording.printable(words).split())
    line = line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}…"
    # At the start of a block, these would begin a list or underline a heading.
    return re.sub(r"^(\d*)([-+=]|(?<=\d)[.)](?= |$))", r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line))
