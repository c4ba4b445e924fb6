from pathlib import Path
from typing import Any

import click

from ireeharness.cli.options import report_options, take_report_files
from ireeharness.cli.output import finish


@click.command("merge", params=[*report_options()])
@click.argument("shards", nargs=-1, required=True, type=click.Path(path_type=Path))
def command(shards: tuple[Path, ...], **reports: Any) -> int:
    """Adds up the shards of a stress campaign, from their --json reports or their journals.

    It refuses shards that overlap, or that are of different campaigns.
    """
    from ireeharness.commands.merge import merge

    files = take_report_files(reports)
    return finish(merge(shards), files)
