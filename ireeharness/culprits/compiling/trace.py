"""Follows the compiler from pass to pass, by the headers of its `--mlir-print-ir-*` dumps. No I/O.

A pass may run a pipeline of its own, so several are open at once. They begin and end in order only
under `--mlir-disable-threading`.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from ireeharness.compiler.ir.syntax import SYMBOL

FLAGS = (
    "--mlir-print-ir-before-all",
    "--mlir-print-ir-after-all",
    "--mlir-print-skip-regions",
    "--mlir-print-local-scope",
    "--mlir-print-assume-verified",
    "--mlir-elide-elementsattrs-if-larger=8",
    "--mlir-elide-resource-strings-if-larger=8",
)
"""With all but the first two, each dump is a line or so."""

# It names a pass as `CSEPass: cse{options}`, or in earlier releases as `CSE (cse)`.
_HEADER = re.compile(
    r"// -----// IR Dump (?P<when>Before|After) (?P<title>.+?)(?P<failed> Failed)?"
    r"(?:(?:: | \()(?P<name>[\w-]*)(?P<options>\{.*\})?\)?)? //----- //"
)
_ALIAS = re.compile(r"[#!]|\s*$")
_OP = re.compile(rf'\s*"?([a-z_][\w.]*)"?(?: (?:public|private|nested))?(?: @({SYMBOL}))?')
_MESSAGE = re.compile(r"(?i)\berror\b|: note: ")
_MOST_MESSAGES = 200
# A pass whose inner passes keep finishing, as in a loop to a fixed point, gets more time.
_WHILE_PROGRESSING = 3


@dataclass
class Run:
    """One run of a pass, on one op."""

    name: str
    """As iree-opt spells it. Empty for a pass that has no such name."""
    title: str
    """The name of its class."""
    options: str
    """In their braces. Only recent releases print them."""
    number: int
    """How many runs had begun before it."""
    repeat: int
    """How many of those were of this pass."""
    began: float
    op: str = ""
    symbol: str = ""


@dataclass(frozen=True)
class Position:
    """A run, after those that it is a part of."""

    runs: tuple[Run, ...]

    @property
    def innermost(self) -> Run:
        return self.runs[-1]

    @property
    def executable(self) -> str | None:
        """The name of the kernels' executable, if that is what it works on."""
        return next((run.symbol for run in self.runs if run.op == "hal.executable"), None)


class Trace:
    """It has enough once `until` holds, or once a pass has taken `patience` seconds."""

    def __init__(
        self, patience: float | None = None, until: Callable[["Trace"], bool] = lambda _: False
    ) -> None:
        self._patience, self._until = patience, until
        self._open: list[Run] = []
        self._repeats = Counter[str]()
        self._awaits_op, self._seconds = False, 0.0
        self.begun = 0
        self.failed: Position | None = None
        """The first pass to report a failure."""
        self.stuck: Position | None = None
        self.messages: list[str] = []
        """The first lines of the diagnostics."""

    def read(self, line: bytes) -> None:
        text = line.decode(errors="replace").rstrip("\n")
        if header := _HEADER.search(text):
            self._awaits_op = header["when"] == "Before"
            if self._awaits_op:
                self._begin(header["name"] or "", header["title"], header["options"] or "")
            elif self._open and self._open[-1].title == header["title"]:
                self.failed = self.failed or (self.position if header["failed"] else None)
                self._open.pop()
        elif self._awaits_op and not _ALIAS.match(text):
            self._awaits_op = False
            if op := _OP.match(text):
                self._open[-1].op, self._open[-1].symbol = op[1], (op[2] or "").strip('"')
        elif len(self.messages) < _MOST_MESSAGES and _MESSAGE.search(text):
            self.messages.append(text)

    def _begin(self, name: str, title: str, options: str) -> None:
        self._open.append(Run(name, title, options, self.begun, self._repeats[name], self._seconds))
        self._repeats[name] += 1
        self.begun += 1

    def has_enough(self, seconds: float) -> bool:
        self._seconds = seconds
        if self._patience is not None:
            slow = self._open_for(self._patience)
            is_latest = slow and slow.innermost.number == self.begun - 1
            self.stuck = slow if is_latest else self._open_for(self._patience * _WHILE_PROGRESSING)
        return bool(self.stuck) or self._until(self)

    def _open_for(self, seconds: float) -> Position | None:
        runs = tuple(run for run in self._open if self._seconds - run.began >= seconds)
        return Position(runs) if runs else None

    @property
    def position(self) -> Position | None:
        """Where the compiler is. `None` between passes."""
        return self._open_for(0)

    def has_begun(self, run: Run) -> bool:
        """For a run that another trace of the same compilation has seen."""
        return self.begun > run.number

    def has_finished(self, run: Run) -> bool:
        unfinished = [*self._open, *(self.failed.runs if self.failed else ())]
        return self.has_begun(run) and all(other.number != run.number for other in unfinished)
