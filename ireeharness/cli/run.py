from pathlib import Path

import click

from ireeharness.cli.options import hold_option, workload_command
from ireeharness.cli.output import require_writable
from ireeharness.cli.request import Request
from ireeharness.errors import UsageError
from ireeharness.locations import with_home
from ireeharness.results import Report
from ireeharness.results.lane import EVERY_SITE


@workload_command("run")
@click.option(
    "--save",
    type=click.Path(path_type=Path),
    help="Where to write the trained model: a folder or a .safetensors file.",
)
@click.option(
    "--output", "outputs", multiple=True, metavar="@FILE", help="Where to write each result."
)
@hold_option
def command(
    request: Request, save: Path | None, outputs: tuple[str, ...], holds: tuple[str, ...]
) -> Report:
    """Runs a workload once, in one lane. A crash, a hang or a wrong result becomes a finding."""
    from ireeharness.commands.run import run

    if save:
        require_writable(save, "--save")
    for spec in outputs:
        require_writable(with_home(spec[1:]), "--output")
    if holds == EVERY_SITE:
        raise UsageError("--hold all takes many trials", "Use `ireeharness stress --hold all`.")
    lane = request.lane.replace(holds=holds)
    return run(
        request.workload(read_state=save is not None),
        lane,
        request.limits,
        seed=request.seed,
        say=request.files.say,
        save=save,
        outputs=outputs,
    )
