from pathlib import Path
from typing import Any

import click

from ireeharness.cli import cases, searching
from ireeharness.cli.options import DURATION, workload_command
from ireeharness.cli.request import Request
from ireeharness.results import Kind, Report


@workload_command("shrink")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="A new folder or .toml file; NAME-shrunk/ by default.",
)
@cases.report_option
@click.option("--budget", type=DURATION, default="10m", help="When to stop; 10m by default.")
@searching.kind
@searching.against
@searching.chaos
def command(
    request: Request, output: Path | None, budget: float, kind: Kind | None, **options: Any
) -> Report:
    """Cuts a failing workload down, and writes a workload file that still fails in the same way.

    It cuts the calls, steps, workers and flags, and then isolates the guilty dispatch with its real
    inputs. For a crash of the compiler, it reduces the MLIR. WORKLOAD may also be the --json report
    of run, matrix, stress or triage.
    """
    from ireeharness.commands.shrink.shrink import shrink

    case, output = cases.prepare(request, output, "shrunk", **options)
    return shrink(case, output, kind=kind, budget=budget)
