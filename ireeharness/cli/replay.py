import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ireeharness.cli.options import (
    COUNT,
    DURATION,
    SIZE,
    compiler_option,
    find_links_option,
    report_options,
    take_report_files,
)
from ireeharness.cli.output import finish, progress_shown
from ireeharness.cli.request import parse_compiler, parse_launcher, parse_release
from ireeharness.locations import with_home
from ireeharness.results import Limits


@click.command("replay", params=[*report_options(), compiler_option(), find_links_option()])
@click.argument("bundle", type=click.Path(path_type=Path))
@click.option("-y", "--yes", is_flag=True, help="Consent to running what the bundle lists.")
@click.option("--check", is_flag=True, help="Only check it, and list what it would run.")
@click.option(
    "--iree", metavar="VERSION", help="Another release, to see whether it is fixed there."
)
@click.option("--runtime", metavar="PATH", help="An IREE runtime that you built.")
@click.option("--launcher", metavar="COMMAND", help="A command to run the runtime under.")
@click.option(
    "--parameters", multiple=True, metavar="[SCOPE=]FILE", help="Weights that it left out."
)
@click.option(
    "--trials", type=COUNT, metavar="N", help="By default, enough for its failure's rate."
)
@click.option("--timeout", type=DURATION, help="For each call, in place of the bundle's.")
@click.option("--memory-limit", type=SIZE, help="For each child, in place of the bundle's.")
@click.option("--max-size", type=SIZE, default="2GiB", help="The most to unpack; 2GiB by default.")
def command(bundle: Path, yes: bool, check: bool, max_size: int, **values: Any) -> int:
    """Checks a bundle and runs it again, until its failure shows.

    A bundle is code from its sender. This lists what it would execute, and asks; where there is no
    terminal to ask at, it needs --yes.
    """
    from ireeharness.commands import replay

    files = take_report_files(values)

    def consent(actions: Sequence[str]) -> bool:
        files.say(f"{bundle} is whole. Replaying it does this:")
        for action in actions:
            files.say(f"  - {action}")
        return yes or (sys.stdin.isatty() and click.confirm("Go ahead?", err=True))

    if check:
        return finish(replay.check(bundle, changes=_changes(values), max_size=max_size), files)
    with progress_shown():
        report = replay.replay(
            bundle,
            consent,
            changes=_changes(values),
            parameters=values["parameters"],
            limits=Limits(timeout=values["timeout"], memory=values["memory_limit"]),
            trials=values["trials"],
            max_size=max_size,
        )
    return finish(report, files)


def _changes(values: dict[str, Any]) -> dict[str, object]:

    changes: dict[str, object] = {}
    if values["iree"]:
        changes |= {"iree": parse_release(values["iree"]), "iree_runtime": None}
    if values["compiler"] is not None:
        changes["compiler"] = parse_compiler(values["compiler"])
    if values["runtime"]:
        changes |= {"runtime": str(with_home(values["runtime"])), "engine": None}
    if values["launcher"]:
        changes["launcher"] = parse_launcher(values["launcher"])
    return changes
