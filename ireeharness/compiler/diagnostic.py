"""Reads the first error in what iree-compile or iree-opt has printed. No I/O.

MLIR prints a diagnostic as `PLACE: error: TEXT`, then the source line with a caret under it, then
notes in the same form. The linker prints `iree-lld: error: TEXT` before any of that.
"""

import re
from dataclasses import dataclass

from ireeharness.compiler.ir import syntax

_HEAD = re.compile(r"(?:(?P<place>\S.*?): )??(?P<severity>error|warning|note|remark): (?P<text>.*)")
_CARET = re.compile(r"\s*\^")
_FILE_AND_LINE = re.compile(r"(.+?):(\d+)(?::\d+)?")
# A location that is no plain file and line comes after `<unknown>:0: error: `, as MLIR spells it.
_SPELLED = re.compile(r'loc\(((?:"(?:[^"\\]|\\.)*"|[^"])*?)\): ')
_LINKER = re.compile(r"(?:^|[/\\.-])(?:lld|ld|ld64|wasm-ld|collect2)(?:\.\w+)?$")
_CURRENT_OP = re.compile(r'see current operation:\s+(?:%[^=\n]*= )?"?([\w.$]+)')
_OPERATOR = re.compile(r'"torch\.operator"\([^)]*\) <?\{name = "([^"]+)"|torch\.operator "([^"]+)"')
_NAMED_OP = re.compile(r"^'([\w.$]+)' op |legalize operation '([\w.$]+)'")
_MANY = re.compile(
    r"(?:builtin|func|util|flow|stream|hal|vm|memref|torch_c|iree_codegen)\..*"
    r"|.*[._](?:constant|literal|empty|ListConstruct)(?:\.\w+)?"
)

# What varies with the program's sizes and names, or with the release's way of quoting an op.
_VARYING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=marked illegal).+", ""),
        (r"\s*(?:%[\w#:]+(?:, %\w+)* = |#[\w.]+<).*", ""),
        (r"[\w$.-]*_dispatch_\d+\w*", "dispatch"),
        (r"(?<=[<x])(?:(?:\d+|\?)x)+", ""),
        (r"\[[-\d?, ]*\]", "[]"),
        (r"%[\w#]+", "%"),
        (r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?\b", "N"),
    )
]
_GIST_LENGTH, _LEAST_PHRASE = 200, 4


@dataclass(frozen=True)
class Diagnostic:
    text: str
    """Without its place."""
    places: tuple[tuple[str, int], ...] = ()
    """Each file with its line, and each name with 0. Callees come before their callers."""
    op: str | None = None
    """The op that it is about, at that stage. An ONNX op goes by its own name, as `onnx.Pad`."""
    by_linker: bool = False

    @property
    def gist(self) -> str:
        """The same for one error in any program, and different for another error."""
        text = self.text
        for pattern, replacement in _VARYING:
            text = pattern.sub(replacement, text)
        text = text.strip()[:_GIST_LENGTH]
        return f"{text} ({self.op})" if self.op and self.op not in text else text


def first_error(output: str) -> Diagnostic:
    """Where nothing is marked as an error, the first line that may be one stands in."""
    lines = _without_source_lines(output)
    heads = [(number, head) for number, line in enumerate(lines) if (head := _HEAD.fullmatch(line))]
    errors = [(number, head) for number, head in heads if head["severity"] == "error"]
    if not errors:
        said = [line.strip() for line in lines if line.strip()] or ["it gave no reason"]
        return Diagnostic(next((line for line in said if "error" in line.lower()), said[0]))
    if _LINKER.search((first := errors[0][1])["place"] or ""):
        return Diagnostic(first["text"], by_linker=True)

    def read(start: int, error: re.Match[str]) -> Diagnostic:
        end = next((n for n, head in heads if n > start and head["severity"] != "note"), len(lines))
        places, text = _located(error)
        for number, note in heads:
            if start < number < end and (caller := _located(note))[1].strip() == "called from":
                places += caller[0]
        return Diagnostic(text, tuple(places), _op(text, "\n".join(lines[start:end])))

    # A pass that says the same of several ops may do so in another order each time.
    words = [_NAMED_OP.sub("", _located(error)[1]) for _, error in errors]
    alike = (read(*error) for error, said in zip(errors, words, strict=True) if said == words[0])
    return min(alike, key=lambda found: (stands_for_many(found.op), found.places, found.op or ""))


def stands_for_many(op: str | None) -> bool:
    """Such an op holds many of the user's, or is shared by them, and has the location of any."""
    return bool(op and _MANY.fullmatch(op))


def lasting_phrases(text: str) -> list[str]:
    """The parts of an error's text that stay as they are wherever it comes, such as for grep."""
    for pattern, _ in _VARYING:
        text = pattern.sub("\0", text)
    phrases = (phrase.strip() for phrase in text[:_GIST_LENGTH].split("\0"))
    return [phrase for phrase in phrases if len(phrase) >= _LEAST_PHRASE]


def _without_source_lines(output: str) -> list[str]:
    """They are the user's text, and may say anything."""
    lines = output.splitlines()
    pairs = zip(lines, [*lines[1:], ""], strict=False)
    return [line for line, after in pairs if not any(map(_CARET.fullmatch, (line, after)))]


def _located(head: re.Match[str]) -> tuple[list[tuple[str, int]], str]:
    place, text = head["place"] or "", head["text"]
    if spelled := _SPELLED.match(text):
        place, text = spelled[1], text[spelled.end() :]
    elif (plain := _FILE_AND_LINE.fullmatch(place)) and not place.startswith("loc("):
        return [(plain[1], int(plain[2]))] if int(plain[2]) else [], text
    return syntax.places(place), text


def _op(text: str, with_notes: str) -> str | None:
    named, current = _NAMED_OP.search(text), _CURRENT_OP.search(with_notes)
    op = (named[1] or named[2]) if named else current[1] if current else None
    if op == "torch.operator" and (operator := _OPERATOR.search(with_notes)):
        return operator[1] or operator[2]
    return op
