import re
import shlex
from pathlib import Path

import click

from ireeharness.cli import status
from ireeharness.cli.options import workload_command
from ireeharness.cli.output import JSON_LISTING, listing_files, require_writable
from ireeharness.cli.request import Request


@workload_command("export", reports=False)
@click.option(
    "--output",
    "--out",
    "-o",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write to; WORKLOAD-export by default.",
)
@JSON_LISTING
def command(request: Request, output: Path | None, listing: Path | None) -> int:
    """Writes a workload's MLIR, module and parameters, and the stock command that runs them."""
    from ireeharness.commands.export import export
    from ireeharness.frontends import builtins

    files, lane = listing_files(listing), request.lane
    if output:
        require_writable(output, "--output")
    one_step = {"steps": request.options.steps or 1} if request.source in builtins.NAMES else {}
    workload = request.workload(make_inputs=True, brief=True, **one_step)
    name = re.sub(r"[^\w.-]", "-", Path(workload.name).stem)
    exported = export(workload, output or Path(f"{name}-export"), lane, request.limits)
    for file in exported.files:
        files.say(f"Wrote {file}")
    for note in exported.notes:
        files.say(f"Note: {note}")
    files.say(f"\nRun it with:\n{shlex.join(exported.run_command)}")
    files.write_listing(vars(exported))
    return status.CLEAN
