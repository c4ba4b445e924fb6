from pathlib import Path

import click

from ireeharness.cli.options import compiler_option, find_links_option
from ireeharness.cli.output import JSON_LISTING, finish, listing_files, progress_shown
from ireeharness.cli.request import parse_compiler, sort_runtimes


@click.command("doctor", params=[compiler_option(), find_links_option()])
@click.option("--runtime", "runtimes", multiple=True, metavar="PATH", help="One that you built.")
@click.option("--iree", metavar="VERSION", help="A release or a candidate, installed on demand.")
@JSON_LISTING
def command(
    runtimes: tuple[str, ...], iree: str | None, compiler: str | None, listing: Path | None
) -> int:
    """Tries every lane on a small program, and says how to get those that cannot run here.

    It then tries each detector on a faulty program and its correct twin. If one misses the fault or
    raises a false alarm, the exit status is 125.
    """
    from ireeharness.commands.doctor.doctor import doctor

    files = listing_files(listing)
    with progress_shown():
        report = doctor(sort_runtimes(runtimes), iree, compiler=parse_compiler(compiler))
    return finish(report, files)
