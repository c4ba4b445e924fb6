"""Spells the `--pass-pipeline` that runs one pass on the op that it failed on. No I/O."""

import re
from collections.abc import Iterable

from ireeharness.compiler.ir.syntax import indent, unescape
from ireeharness.culprits.compiling.trace import Run

_OP = re.compile(r'\s*"?([a-z_][\w.]*)')
_IN_REPRODUCER = re.compile(r'(?m)^ +pipeline: "((?:[^"\\]|\\.)*)"')
# An option that holds an object is printed with a word in its place, which cannot be read back.
_UNREADABLE = re.compile(
    r"(?<=[{ ])(?:target-registry=\w*|[\w-]+=(?:unknown|opaque)?)(?: +|(?=\}))"
)


def from_dump(lines: Iterable[str], run: Run, in_executable: bool) -> str:
    """`lines` are of the whole module, in which the ops around the pass's own are looked up."""
    text = _readable(run.name + run.options)
    for op in reversed(_nesting(lines, run, in_executable)):
        text = f"{op}({text})"
    return text


def from_reproducer(text: str) -> str | None:
    """From the file of `--mlir-pass-pipeline-crash-reproducer`, which has the pass's options."""
    found = _IN_REPRODUCER.search(text)
    return _readable(unescape(found[1])) if found else None


def _readable(pipeline: str) -> str:
    return re.sub(r" +\}", "}", _UNREADABLE.sub("", pipeline)).replace("{}", "")


def _nesting(lines: Iterable[str], run: Run, in_executable: bool) -> list[str]:
    around: list[tuple[int, str]] = []
    for line in lines:
        if not (op := _OP.match(line)):
            continue
        around = [(depth, name) for depth, name in around if depth < indent(line)]
        around.append((indent(line), _full_name(op[1])))
        names = [name for _, name in around]
        is_there = not in_executable or "hal.executable" in names
        has_symbol = re.search(rf'[@"]{re.escape(run.symbol)}(?![\w$.-])', line)
        if names[-1] == _full_name(run.op) and is_there and (has_symbol or not run.symbol):
            return names
    return ["builtin.module"]


def _full_name(op: str) -> str:
    return "builtin.module" if op == "module" else op
