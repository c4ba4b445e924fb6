from typing import Any, Literal

import click

from ireeharness.cli import searching
from ireeharness.cli.options import workload_command
from ireeharness.cli.output import finish
from ireeharness.cli.request import Request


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
def command(
    request: Request,
    first: str | None,
    last: str | None,
    only: Literal["compiler", "runtime"] | None,
    every: bool,
    chaos: bool,
    **shared: Any,
) -> int:
    """Finds the IREE releases on PyPI where the outcome changes: regressions and fixes alike.

    Where both ends agree, it tests the releases between until one differs. Each release that it
    tests is installed into the cache, and takes about 300 MB.
    """

    from ireeharness.commands.bisect import between, bisect

    between(first, last)  # a wrong range is told before a model is exported
    report = bisect(
        request.workload(brief=True),
        request.lane.replace(chaos=chaos),
        request.limits,
        first=first,
        last=last,
        only=only,
        every=every,
        options=searching.take(request, shared),
    )
    return finish(report, request.files)
