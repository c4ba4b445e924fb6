from pathlib import Path
from typing import Any

import click

from ireeharness.cli import cases, searching
from ireeharness.cli.options import workload_command
from ireeharness.cli.request import Request
from ireeharness.results import Report


@workload_command("bundle")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The zip to write; NAME-bundle.zip by default.",
)
@cases.report_option
@click.option("--with-weights", is_flag=True, help="Pack a model's weights even over 16 MiB.")
@searching.against
@searching.chaos
def command(request: Request, output: Path | None, with_weights: bool, **options: Any) -> Report:
    """Packs a reproducer: the program, inputs, flags, seed and logs, a repro.sh and a bug report.

    WORKLOAD may also be the --json report of run, matrix, stress or triage, whose failing lane,
    seed and verdict are then packed. The exit status is 1 if the bundle holds a finding.
    """
    from ireeharness.commands.bundle.bundle import bundle

    case, output = cases.prepare(request, output, "bundle.zip", **options)
    return bundle(case, output, weights=with_weights)
