from pathlib import Path

import click

from ireeharness.cli.output import JSON_LISTING, finish, listing_files, progress_shown
from ireeharness.cli.request import sort_runtimes


@click.command("doctor")
@click.option("--runtime", "runtimes", multiple=True, metavar="PATH", help="One that you built.")
@click.option("--iree", metavar="VERSION", help="A release from PyPI, installed on demand.")
@JSON_LISTING
def command(runtimes: tuple[str, ...], iree: str | None, listing: Path | None) -> int:
    """Tries every lane on a small program, and says how to get those that cannot run here."""
    from ireeharness.commands.doctor import doctor

    files = listing_files(listing)
    with progress_shown():
        report = doctor(sort_runtimes(runtimes), iree)
    return finish(report, files)
