import click

from ireeharness.cli.options import DURATION, workload_command
from ireeharness.cli.request import Request
from ireeharness.results import CPU_DRIVERS, SANITIZERS, LaneResult, Report, wording


@workload_command("matrix")
@click.option(
    "--budget",
    type=DURATION,
    help="For each lane's calls: 60 s, or 20 times the first lane's, by default.",
)
def command(request: Request, budget: float | None) -> Report:
    """Runs local-sync, local-task and vmvx under plain, asan and tsan, and compares them.

    Repeat --driver and --sanitizer, or list them with commas, for a part of that grid.
    """
    from ireeharness.commands.matrix import matrix

    def show(lane: LaneResult) -> None:
        """Not yet a pass: the lanes are still to be compared."""
        found = wording.kinds_text(lane) or "no finding of its own"
        outcome = f"{found}, in {wording.duration(lane.seconds)}"
        if lane.status == "skip":
            outcome = "skipped. " + (lane.reason or "").partition("\n")[0]
        request.files.say(wording.one_line(f"{lane.label}: {outcome}"))

    report = matrix(
        request.workload(brief=True, read_state=True),
        request.base,
        request.limits,
        drivers=request.drivers or CPU_DRIVERS,
        sanitizers=request.sanitizers or SANITIZERS,
        runtimes=request.runtimes,
        seed=request.seed,
        budget=budget,
        on_lane=show,
    )
    request.files.say("")
    return report
