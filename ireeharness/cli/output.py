"""The one place that prints a report, writes its files and picks the exit status."""

import importlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import click

from ireeharness import progress
from ireeharness.cli import status, streams
from ireeharness.errors import UsageError
from ireeharness.host import atomic, claims, interrupts
from ireeharness.results import Report
from ireeharness.results.report import SCHEMA, Origin
from ireeharness.results.wording import one_line, printable, without_ci_commands

_STDOUT = Path("-")


@dataclass(frozen=True)
class ReportFiles:
    paths: dict[str, Path]
    """By the name of the module in `reports` that renders it."""
    origin: Origin | None = None

    def __post_init__(self) -> None:
        if len(piped := [f"--{name}" for name, path in self.paths.items() if path == _STDOUT]) > 1:
            cause = f"{piped[0]} and {piped[1]} both name standard output"
            raise UsageError(cause, "Give each its own path.")
        for name, path in self.paths.items():
            if path != _STDOUT:
                require_writable(path, f"--{name}")

    def say(self, line: str) -> None:
        """Prints a line for people, out of the way of a report on standard output."""
        self.show(without_ci_commands(f"{printable(line)}\n"))

    @property
    def screen(self) -> TextIO:
        return sys.stderr if _STDOUT in self.paths.values() else sys.stdout

    def show(self, text: str) -> None:
        print(text, end="", file=self.screen, flush=True)

    def write(self, name: str, text: str) -> None:
        if self.paths[name] == _STDOUT:
            print(text, end="")
            streams.require_delivered()
        else:
            write_file(self.paths[name], text)

    def write_listing(self, document: dict[str, object]) -> None:
        """The `--json` of a command whose result is files rather than findings."""

        if "json" in self.paths:
            text = json.dumps({"schema": SCHEMA, **document}, indent=2, default=str)
            self.write("json", f"{text}\n")


JSON_LISTING = click.option(
    "--json", "listing", type=click.Path(dir_okay=False, path_type=Path), help="For scripts."
)


def listing_files(listing: Path | None) -> ReportFiles:
    return ReportFiles({"json": listing} if listing else {})


def require_writable(path: Path, option: str) -> None:
    """Fails now, rather than after the work is done. Missing folders are made on writing."""
    place = next(p for p in (path, *path.absolute().parents) if p.exists())
    if not os.access(place, os.W_OK) or (place != path and not place.is_dir()):
        raise UsageError(f"Cannot write to {path}", f"Give {option} another path.")
    claims.write(path, option)


def write_file(path: Path, text: str) -> None:
    data = text.encode(errors="backslashreplace")
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_bytes(data)
        return
    with atomic.replacing(Path(os.path.realpath(path))) as partial:
        partial.write_bytes(data)


def finish(report: Report, files: ReportFiles) -> int:
    """Returns the exit status. A report that cannot be written spoils only a clean one."""
    failures: list[str] = []
    # The work is done, so there is nothing left to interrupt.
    with suppress(KeyboardInterrupt), interrupts.deferred():
        from ireeharness.reports import terminal

        report.origin = report.origin or files.origin
        # The files come first, as a reader of the screen can keep us waiting.
        for name in sorted(files.paths, key=lambda name: files.paths[name] == _STDOUT):
            renderer = importlib.import_module(f"ireeharness.reports.{name}")
            with _noting(failures, f"--{name} {files.paths[name]}"):
                files.write(name, renderer.render(report))
        with _noting(failures, "GITHUB_STEP_SUMMARY"):
            _add_step_summary(report)
        files.show(terminal.render(report, files.screen))
        for failure in failures:
            complain(failure)
    outcome = _status_of(report)
    return status.CANNOT_TEST if failures and outcome == status.CLEAN else outcome


def complain(message: str) -> None:
    """Prints an error. A tool's own words may follow a colon, on lines of their own."""
    first, _, quoted = message.partition(":\n")
    lines = [f"  | {line}" for line in printable(quoted).splitlines()]
    text = "\n".join([f"{one_line(first)}:", *lines]) if lines else one_line(message)
    click.echo(without_ci_commands(text), err=True)


@contextmanager
def _noting(failures: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader of /dev/stdout has had enough
        pass
    except OSError as error:
        failures.append(f"Cannot write {what}: {error.strerror or error}")


def _add_step_summary(report: Report) -> None:
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary and report.command not in ("run", "doctor"):
        from ireeharness.reports import github

        with Path(summary).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(github.render(report))


def _status_of(report: Report) -> int:
    if report.interrupted:
        return status.INTERRUPTED
    if report.command == "explain" and not report.findings:
        return status.CLEAN
    return {"pass": status.CLEAN, "fail": status.FINDING, "skip": status.CANNOT_TEST}[report.status]


@contextmanager
def progress_shown() -> Iterator[None]:
    """Shows the library's activities on a terminal, and nothing when piped."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    console = Console(stderr=True, soft_wrap=True)
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=5,
    )

    @contextmanager
    def display(text: str) -> Iterator[progress.Update]:
        task = bar.add_task(one_line(text))
        bar.start()
        try:
            yield lambda new: bar.update(task, description=one_line(new))
        finally:
            bar.remove_task(task)
            if not bar.tasks:
                bar.stop()

    with progress.shown_on(display):
        yield
