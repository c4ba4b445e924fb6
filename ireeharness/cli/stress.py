import re
from pathlib import Path
from typing import Any

import click

from ireeharness.cli.options import COUNT, DURATION, hold_option, typed_without, workload_command
from ireeharness.cli.output import require_writable
from ireeharness.cli.request import Request
from ireeharness.errors import UsageError
from ireeharness.locations import with_home
from ireeharness.results import Report

# A retry keeps the rest of the command line.
_CAMPAIGN_FLAGS = {"--fail-fast", "--resume"}
_CAMPAIGN_OPTIONS = {"--trials", "--duration", "--jobs", "--cluster", "--shard", "--journal"}

# More processes than this only take turns, on any machine.
_MOST_JOBS = 1024


def _shard(
    _ctx: click.Context, _param: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)):
        raise click.BadParameter(f"{text!r} is not a shard. Write it like 2/8.")
    return int(match[1]), int(match[2])


@workload_command("stress")
@click.option("--trials", type=COUNT, metavar="N", help="1,000, unless there is a --duration.")
@click.option("--duration", type=DURATION, help="Stop after this long, such as 90 or 2h.")
@click.option("--fail-fast", is_flag=True, help="Stop at the first failure.")
@click.option("--no-chaos", is_flag=True, help="Only unaided trials: no chaos, and no holds.")
@hold_option
@click.option("--fresh", is_flag=True, help="Start a new process for every trial.")
@click.option(
    "--trial",
    type=click.IntRange(0, 2**63 - 1),
    metavar="NUMBER",
    help="Retry this one trial, 100 times or --trials.",
)
@click.option(
    "--jobs", type=click.IntRange(1, _MOST_JOBS), metavar="N", help="Trials at once; 1 by default."
)
@click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option("--shard", metavar="I/N", callback=_shard, help="Run one part, for `merge`.")
@click.option(
    "--journal",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to record the campaign; in the cache by default.",
)
@click.option("--resume", is_flag=True, help="Continue the campaign from its journal.")
def command(
    request: Request, trial: int | None, no_chaos: bool, holds: tuple[str, ...], **campaign: Any
) -> Report:
    """Runs many trials under perturbed schedules, and measures the failure rate."""
    from ireeharness.commands.stress.run import retry, stress

    how = {name: campaign.pop(name) for name in ("trials", "duration", "fail_fast", "fresh")}
    how["chaos"] = not no_chaos
    given = {name: value for name, value in campaign.items() if value not in (None, False)}
    if trial is not None and given:
        raise UsageError(f"--{next(iter(given))} does not apply to one --trial", "Leave it out.")
    if "journal" in given:
        given["journal"] = with_home(given["journal"])
        require_writable(given["journal"], "--journal")
    lane = request.lane.replace(holds=holds)
    workload, limits = request.workload(brief=True), request.limits
    if trial is not None:
        return retry(workload, lane, limits, trial=trial, **how)
    arguments = typed_without(_CAMPAIGN_OPTIONS, _CAMPAIGN_FLAGS)
    return stress(workload, lane, limits, seed=request.seed, arguments=arguments, **how, **given)
