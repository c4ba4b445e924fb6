import re
from pathlib import Path
from typing import Any

import click

from ireeharness.cli.options import COUNT, DURATION, WorkloadCommand, report_options
from ireeharness.cli.output import require_writable
from ireeharness.cli.request import Request
from ireeharness.errors import UsageError
from ireeharness.results import Report

_TYPED = "ireeharness.typed"

# A retry keeps the rest of the command line.
_CAMPAIGN_FLAGS = {"--fail-fast", "--resume"}
_CAMPAIGN_OPTIONS = {"--trials", "--duration", "--jobs", "--cluster", "--shard", "--journal"}

# More processes than this only take turns, on any machine.
_MOST_JOBS = 1024


class _Command(WorkloadCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_TYPED] = list(args)
        return super().parse_args(ctx, args)


def _shard(
    _ctx: click.Context, _param: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)):
        raise click.BadParameter(f"{text!r} is not a shard. Write it like 2/8.")
    return int(match[1]), int(match[2])


def _workload_and_lane(typed: list[str]) -> list[str]:
    valued = _CAMPAIGN_OPTIONS | {name for option in report_options() for name in option.opts}
    kept, words = [], iter(typed)
    for word in words:
        name, attached, _ = word.replace("_", "-").partition("=")
        if word == "--":
            kept += [word, *words]
        elif name in valued and not attached:
            next(words, None)
        elif name not in valued | _CAMPAIGN_FLAGS:
            kept.append(word)
    return kept


@click.command("stress", cls=_Command)
@click.option("--trials", type=COUNT, metavar="N", help="1,000, unless there is a --duration.")
@click.option("--duration", type=DURATION, help="Stop after this long, such as 90 or 2h.")
@click.option("--fail-fast", is_flag=True, help="Stop at the first failure.")
@click.option("--no-chaos", is_flag=True, help="Leave the schedule and the memory alone.")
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
def command(request: Request, trial: int | None, no_chaos: bool, **campaign: Any) -> Report:
    """Runs many trials under perturbed schedules, and measures the failure rate."""
    from ireeharness.commands.stress.run import retry, stress

    how = {name: campaign.pop(name) for name in ("trials", "duration", "fail_fast", "fresh")}
    how["chaos"] = not no_chaos
    given = {name: value for name, value in campaign.items() if value not in (None, False)}
    if trial is not None and given:
        raise UsageError(f"--{next(iter(given))} does not apply to one --trial", "Leave it out.")
    if "journal" in given:
        given["journal"] = given["journal"].expanduser()
        require_writable(given["journal"], "--journal")
    lane = request.lane
    workload, limits = request.workload(brief=True), request.limits
    if trial is not None:
        return retry(workload, lane, limits, trial=trial, **how)
    arguments = _workload_and_lane(click.get_current_context().meta[_TYPED])
    return stress(workload, lane, limits, seed=request.seed, arguments=arguments, **how, **given)
