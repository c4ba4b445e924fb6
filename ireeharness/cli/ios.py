from pathlib import Path

import click

from ireeharness.cli import status
from ireeharness.cli.options import COUNT, DURATION, workload_command
from ireeharness.cli.output import complain, require_writable
from ireeharness.cli.request import Request
from ireeharness.errors import UsageError
from ireeharness.results import Report


@workload_command("ios")
@click.option("--simulator", metavar="NAME", help="Or a UDID. By default a booted or a new one.")
@click.option("--ios-version", metavar="VERSION", help="The newest installed by default.")
@click.option("--trials", metavar="N", type=COUNT, default=1, help="For each lane.")
@click.option("--chaos", is_flag=True, help="Perturb the schedules of those trials.")
@click.option("--triage", is_flag=True, help="Choose the experiments, and give a verdict.")
@click.option("--budget", type=DURATION, help="For --triage; 10 minutes by default.")
@click.option(
    "--collect",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the outputs, logs and .ips crash reports.",
)
@click.option("--dry-run", is_flag=True, help="Only print the commands.")
def command(
    request: Request,
    simulator: str | None,
    ios_version: str | None,
    trials: int,
    chaos: bool,
    triage: bool,
    budget: float | None,
    collect: Path | None,
    dry_run: bool,
) -> Report | int:
    """Runs local-sync, local-task and vmvx in the iOS simulator, and compares them.

    Give --runtime your IREE build for the simulator, or its iree-run-module.app, once for each of
    plain, asan and tsan that you have. A simulator that this creates is deleted afterwards.
    """
    from ireeharness.commands.ios import plan, run, simctl
    from ireeharness.commands.ios.dry_run import dry_run as commands
    from ireeharness.commands.triage.triage import DEFAULT_BUDGET

    if triage and trials > 1:
        raise UsageError("--triage chooses its own number of trials", "Leave out --trials.")
    if chaos and trials == 1:
        raise UsageError("--chaos is for --trials", "Add --trials; --triage tries chaos by itself.")
    if budget and not triage:
        raise UsageError("--budget is for --triage", "Add --triage, or use --trials.")
    options = plan.SimulatorOptions(
        runtimes=request.runtimes,
        drivers=request.drivers,
        sanitizers=request.sanitizers,
        simulator=simulator,
        ios_version=ios_version,
    )
    if dry_run:
        shown = plan.for_triage(options) if triage else options
        click.echo("\n".join(commands(request.workload(brief=True), request.base, shown)))
        if trials > 1:
            click.echo(
                f"# Each lane then runs {trials:,} more times{', with chaos' if chaos else ''}."
            )
        if triage:
            click.echo("# Triage runs more lanes before the clean-up, chosen from the results.")
        if reports := ", ".join(f"--{name}" for name in request.files.paths):
            complain(f"Note: A dry run has no results, so nothing was written for {reports}.")
        return status.CLEAN

    if collect:
        require_writable(collect, "--collect")
    simctl.require_xcrun()  # before the workload, which may take a while to export
    workload = request.workload(brief=True, read_state=not triage)
    seconds = (budget or DEFAULT_BUDGET) if triage else None
    what = (workload, request.base, request.limits, options)
    return run.ios(
        *what,
        seed=request.seed,
        trials=trials,
        chaos=chaos,
        collect_to=collect,
        triage_budget=seconds,
    )
