import time
from pathlib import Path

import click

from ireeharness.cli.options import AGE, SIZE_OR_ZERO
from ireeharness.cli.output import JSON_LISTING, listing_files
from ireeharness.units import count, format_size

_DEFAULT_AGE = 30 * 86400.0


@click.command("cache")
@click.argument("action", type=click.Choice(["list", "prune", "path"]), default="list")
@click.option(
    "--older-than", type=AGE, help="Prune what has been unused this long; 30d by default."
)
@click.option("--max-size", type=SIZE_OR_ZERO, help="Prune the least recently used, down to this.")
@click.option("--all", "everything", is_flag=True, help="Prune everything.")
@JSON_LISTING
def command(
    action: str,
    older_than: float | None,
    max_size: int | None,
    everything: bool,
    listing: Path | None,
) -> None:
    """Lists the cache, prunes it, or prints its path. IREEHARNESS_CACHE moves it.

    Pruning leaves alone what a run that is still going may need, and everything can be made again.
    """
    from ireeharness.host import cache

    files = listing_files(listing)
    if action != "prune" and (everything or older_than is not None or max_size is not None):
        raise click.UsageError("Those options are for `ireeharness cache prune`.")
    if action == "path":
        files.say(str(cache.root()))
        return
    if action == "prune":
        if older_than is None and max_size is None:
            older_than = _DEFAULT_AGE
        entries = cache.prune(0 if everything else older_than, max_size)
    else:
        entries = cache.entries()
        for entry in entries:
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
            files.say(f"{used}  {format_size(entry.size):>10}  {entry.kind:<10}  {entry.label}")
    total = format_size(sum(entry.size for entry in entries))
    summary = f"{count(len(entries), 'item')}, {total}"
    files.say(f"Removed {summary}." if action == "prune" else f"{summary}, in {cache.root()}")
    files.write_listing({"root": cache.root(), "entries": [vars(entry) for entry in entries]})
