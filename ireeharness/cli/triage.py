import click

from ireeharness.cli.options import DURATION, typed_without, workload_command
from ireeharness.cli.request import Request
from ireeharness.errors import CannotTest
from ireeharness.results import Report


@workload_command("triage")
@click.option(
    "--budget",
    type=DURATION,
    help="The time to take. Without it, triage stops sooner, and within 10 minutes.",
)
def command(request: Request, budget: float | None) -> Report:
    """Says which layer is at fault: kernel, scheduler, runtime, compiler, vmvx or input.

    Name the lane in which you saw the fault. Each experiment is chosen from the results so far.
    """
    from dataclasses import replace

    from ireeharness.commands.triage.triage import DEFAULT_BUDGET, triage
    from ireeharness.host import stopping

    # A sanitized runtime serves the sanitizer experiments, unless nothing else can run the lane.
    own = request.sanitizers or ("plain",)
    runtimes = {flavour: path for flavour, path in request.runtimes.items() if flavour in own}
    lane = (request if request.base.launcher else replace(request, runtimes=runtimes)).lane
    try:
        with stopping.within(budget or DEFAULT_BUDGET):
            workload = request.workload(brief=True)
            left = stopping.seconds_left()
    except stopping.OutOfTime as error:
        raise CannotTest(error.cause, "Raise --budget.") from error
    return triage(
        workload,
        lane,
        request.limits,
        budget=left,
        runtimes=request.runtimes,
        seed=request.seed,
        use_budget=budget is not None,
        arguments=typed_without({"--budget"}),
    )
