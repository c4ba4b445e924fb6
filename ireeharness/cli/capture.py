from pathlib import Path
from typing import Any

import click
import msgspec

from ireeharness.cli import status
from ireeharness.cli.options import COUNT, DURATION, SIZE
from ireeharness.cli.output import JSON_LISTING, listing_files, require_writable
from ireeharness.locations import with_home
from ireeharness.units import count


@click.command("capture", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder for workload.toml and its files.",
)
@click.option(
    "--source",
    multiple=True,
    metavar="[MODULE=]FILE",
    help="The MLIR of a module that it loads ready-made.",
)
@click.option(
    "--compile-flag",
    "compile_flags",
    multiple=True,
    metavar="FLAG",
    help="What that was compiled with.",
)
@click.option("--max-calls", type=COUNT, default=10_000, metavar="N", help="10,000 by default.")
@click.option("--max-size", type=SIZE, default="2GiB", help="Of what is stored; 2GiB by default.")
@click.option("--timeout", type=DURATION, help="Stop the application after this long.")
@JSON_LISTING
@click.argument("application", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(application: tuple[str, ...], output: Path, listing: Path | None, **more: Any) -> int:
    """Runs a Python application, and writes its modules, parameters and calls as a workload file.

    Each call is recorded before it is made, so a crash or Ctrl-C loses nothing. The exit status is
    0 if the application ended well, 1 if it did not, and 125 if nothing was recorded.
    """
    from ireeharness.commands.capture.capture import capture

    files = listing_files(listing)
    require_writable(with_home(output), "--output")
    captured = capture(application, output, **more)
    ending = captured.ending
    files.say(f"The application {ending}.")
    for workload in captured.workloads:
        files.say(f"Wrote {workload.file}: {count(workload.calls, 'call')}.")
        for note in workload.notes:
            files.say(f"  {note}")
    for note in captured.notes:
        files.say(f"Note: {note}")
    first = next(iter(captured.workloads), None)
    files.say(f"\nNext:\n{first.command}" if first else "It had made no call yet.")
    listed = [
        {**vars(one), "lane": msgspec.to_builtins(one.lane), "command": one.command}
        for one in captured.workloads
    ]
    files.write_listing({**vars(ending), "workloads": listed, "notes": captured.notes})
    if ending.interrupted:
        return status.INTERRUPTED
    return status.CLEAN if ending.is_clean else status.FINDING
