from dataclasses import replace
from typing import Any

import click

from ireeharness.cli import searching
from ireeharness.cli.options import workload_command
from ireeharness.cli.request import Request
from ireeharness.results import Report


@workload_command("sweep")
@click.option("--grid", is_flag=True, help="Test every value of the range, rather than search it.")
@searching.search_options
def command(request: Request, grid: bool, chaos: bool, **shared: Any) -> Report:
    """Finds the size, step count or shape at which a failure starts.

    Give --param n=LOW..HIGH[:STEP], and write ${n} in an input, a flag or the program; `steps`,
    `workers` and a built-in's parameters need no ${}. Lists, as in --param rate=0.1,0.01, or
    several ranges make a grid, of which every point is tested.
    """
    from ireeharness.commands.sweep.sweep import sweep

    return sweep(
        request.source,
        replace(request.options, brief=True),
        request.lane.replace(chaos=chaos),
        request.limits,
        grid=grid,
        options=searching.take(request, shared),
    )
