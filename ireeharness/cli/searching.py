"""The options that the searches share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from ireeharness.cli.options import DURATION
from ireeharness.cli.request import Request
from ireeharness.results import Kind

if TYPE_CHECKING:
    from ireeharness.trials.search.points import SearchOptions

Function = TypeVar("Function", bound=Callable[..., object])

against = click.option(
    "--against",
    metavar="reference|DRIVER",
    help="Take the expected results from the reference (XLA, onnxruntime or PyTorch), or from "
    "another driver.",
)
chaos = click.option("--chaos", is_flag=True, help="Perturb each trial's schedule, as stress does.")
kind = click.option(
    "--kind",
    type=click.Choice(get_args(Kind)),
    metavar="KIND",
    help="Follow only this kind of failure: hang, crash, wrong-result, race...",
)


def search_options(function: Function) -> Function:
    """Adds what `take` reads."""
    rate = click.FloatRange(0, 1, min_open=True)
    for add in (
        click.option(
            "--patience",
            type=DURATION,
            default="60",
            help="The longest to spend on one batch of trials; 60 s by default.",
        ),
        click.option(
            "--min-rate",
            type=rate,
            metavar="RATE",
            default=0.1,
            help="The rarest failure to look for until one is seen; 0.1 by default.",
        ),
        click.option(
            "--error-rate",
            type=rate,
            metavar="RATE",
            default=0.01,
            help="The chance of a wrong answer to accept; 0.01 by default.",
        ),
        chaos,
        against,
        kind,
    ):
        function = add(function)
    return function


def take(request: Request, values: dict[str, Any]) -> "SearchOptions":
    from ireeharness.trials.search.answers import Confidence
    from ireeharness.trials.search.points import SearchOptions

    return SearchOptions(
        confidence=Confidence(error_rate=values["error_rate"], min_rate=values["min_rate"]),
        kind=values["kind"],
        against=values["against"],
        patience=values["patience"],
        seed=request.seed,
    )
