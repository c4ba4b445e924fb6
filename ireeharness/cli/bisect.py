from typing import Any

import click

from ireeharness.cli import searching
from ireeharness.cli.options import workload_command
from ireeharness.cli.request import Request
from ireeharness.results import Report


@workload_command("bisect")
@click.option("--from", "first", metavar="VERSION", help="The oldest release to test.")
@click.option("--to", "last", metavar="VERSION", help="The newest release to test.")
@click.option(
    "--only",
    type=click.Choice(["compiler", "runtime"]),
    help="Vary this part alone, and hold the other at --iree.",
)
@click.option("--every", is_flag=True, help="Test every release of the range.")
@searching.search_options
def command(request: Request, first: str | None, last: str | None, **more: Any) -> Report:
    """Finds the IREE releases on PyPI where the outcome changes: regressions and fixes alike.

    Where both ends agree, it tests the releases between until one differs. Each release that it
    tests is installed into the cache, and takes about 300 MB. With --find-links, the release
    candidates there are searched too. With --compiler, only the runtime varies.
    """
    from ireeharness.commands.bisect import between, bisect

    between(first, last)  # a wrong range is told before a model is exported
    workload, lane = request.workload(brief=True), request.lane.replace(chaos=more["chaos"])
    chosen = {"first": first, "last": last, "only": more["only"], "every": more["every"]}
    return bisect(workload, lane, request.limits, options=searching.take(request, more), **chosen)
