"""Reads what the runner wrote, wherever it stopped. native/runner/journal.h has the format."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal

from ireeharness.engines.embedded import values
from ireeharness.errors import CannotTest
from ireeharness.results.finding import BETWEEN_CALLS, LOAD, START_UP, TEARDOWN
from ireeharness.workload import NULL, Value

VERSION = 1
_HEAD = b"ireeharness-journal"

Place = Literal["start-up", "load", "between calls", "teardown", "end"]


@dataclass
class Journal:
    place: Place | int = START_UP
    """Where the runner was when the journal ends. A number is a call."""
    results: dict[int, list[Value]] = field(default_factory=dict)
    """Of the calls that finished."""
    seconds: dict[int, float] = field(default_factory=dict)


def read(path: Path) -> Journal:
    journal = Journal()
    # It ends with the file, or with a record that is cut short where the runner died.
    with suppress(FileNotFoundError, EOFError), path.open("rb") as file:
        if (head := _words(file)) != [_HEAD, b"%d" % VERSION]:
            raise CannotTest(
                f"The runner's journal starts with {b' '.join(head)[:40]!r}, "
                f"not version {VERSION} of {_HEAD.decode()}",
                "Build the runner again with this version of ireeharness.",
            )
        journal.place = LOAD
        # A program that corrupts memory can garble what is written after that.
        with suppress(ValueError, OverflowError, MemoryError):
            while True:
                _read_record(file, journal)
    return journal


def _read_record(file: BinaryIO, journal: Journal) -> None:
    match _words(file):
        case [b"begin", index]:
            call = journal.place = int(index)
            results = []
            while (words := _words(file))[0] != b"done":
                results.append(_result(words, file))
            journal.seconds[call] = float.fromhex(words[-1].decode())
            journal.results[call] = results
            journal.place = BETWEEN_CALLS
        case [b"teardown"]:
            journal.place = TEARDOWN
        case [b"end"]:
            journal.place = "end"
        case words:
            raise ValueError(words)


def _result(words: list[bytes], file: BinaryIO) -> Value:
    match words:
        case [b"tensor", length, element_type, *shape]:
            if len(data := file.read(int(length))) != int(length):
                raise EOFError
            return values.from_tensor(data, map(int, shape), int(element_type))
        case [b"number", element_type, text]:
            number = int(text) if text.lstrip(b"-").isdigit() else float.fromhex(text.decode())
            return values.from_number(number, int(element_type))
        case [b"other"]:
            return NULL
        case _:
            raise ValueError(words)


def _words(file: BinaryIO) -> list[bytes]:
    if not (line := file.readline()).endswith(b"\n"):
        raise EOFError
    return line[:-1].split(b" ")
