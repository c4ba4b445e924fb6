import sys
from pathlib import Path
from typing import Any

import click

from ireeharness.cli.options import report_options, take_report_files
from ireeharness.cli.output import finish
from ireeharness.errors import UsageError


@click.command("explain", params=list(report_options()))
@click.argument("logs", nargs=-1, required=True, metavar="LOG...")
def command(logs: tuple[str, ...], **options: Any) -> int:
    """Reads the faults out of logs made elsewhere. `-` is standard input.

    It knows ASan, TSan, LSan, UBSan, gdb, lldb, Apple's crash reports and IREE's own messages,
    also when they are truncated, coloured, interleaved or prefixed with CI timestamps.
    """
    from ireeharness.commands.explain import explain

    files = take_report_files(options)
    paths = [Path(log) for log in logs if log != "-" and Path(log).is_file()]
    for name, report in files.paths.items():
        if report.is_file() and any(map(report.samefile, paths)):
            raise UsageError(f"--{name} would overwrite the log {report}", "Give it another path.")
    sources = [sys.stdin.buffer.read() if log == "-" else log for log in dict.fromkeys(logs)]
    return finish(explain(*sources), files)
