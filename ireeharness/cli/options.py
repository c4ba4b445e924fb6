"""The options that the commands share."""

import functools
import math
from collections.abc import Callable, Sequence, Set
from pathlib import Path
from typing import Any

import click

from ireeharness import units
from ireeharness.cli import pasted
from ireeharness.cli.output import ReportFiles, complain, finish, progress_shown
from ireeharness.cli.request import Request
from ireeharness.errors import UsageError
from ireeharness.results import Report

_PROGRAM, _TYPED, _NOTES = "ireeharness.program", "ireeharness.typed", "ireeharness.notes"
_FILE = click.Path(dir_okay=False, path_type=Path)


class _Quantity(click.ParamType[Any]):
    def __init__(self, name: str, parse: Callable[[str], float], zero: bool = False) -> None:
        self.name, self._parse, self._zero = name, parse, zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            amount = self._parse(str(value))
        except (UsageError, ValueError, OverflowError) as error:
            self.fail(str(error), param, ctx)
        if not math.isfinite(amount) or amount < 0 or (amount == 0 and not self._zero):
            self.fail(f"{value} is not a positive number.", param, ctx)
        return amount


DURATION = _Quantity("seconds", units.parse_duration)
AGE = _Quantity("age", units.parse_duration, zero=True)
SIZE = _Quantity("size", units.parse_size)
SIZE_OR_ZERO = _Quantity("size", units.parse_size, zero=True)
COUNT = click.IntRange(min=1)

# The runtime keeps its workers in 64-bit masks.
MAX_WORKERS = 64


def _option(names: str, text: str, metavar: str | None = None, **more: Any) -> click.Option:
    return click.Option(names.split(), help=text, metavar=metavar, **more)


def _many(names: str, text: str, metavar: str) -> click.Option:
    return _option(names, text, metavar, multiple=True)


def _find_links(ctx: click.Context, _param: click.Parameter, places: tuple[str, ...]) -> None:
    if places:
        from ireeharness.host import releases

        ctx.with_resource(releases.find_links(places))


def find_links_option() -> click.Option:
    text = "A folder or a page with the wheels of release candidates."
    return _option(
        "--find-links", text, "PLACE", multiple=True, expose_value=False, callback=_find_links
    )


def compiler_option() -> click.Option:
    return _option("--compiler", "An iree-compile that you built, or its build tree.", "PATH")


def _sections() -> dict[str, list[click.Option]]:
    return {
        "Workload": [
            _option(
                "--function",
                "The function to call, or * for every test; `main` by default.",
                "NAME",
            ),
            _many(
                "--input inputs",
                "As for iree-run-module: 2x2xf32=1,2,3,4, 3, @x.npy; or random, 2x3xf32=random. "
                "With none, they are made from the signature.",
                "VALUE",
            ),
            _many("--dim dims", "A dynamic dimension's size in inputs that are made.", "NAME=SIZE"),
            _many("--expected-output expected", "The correct result, spelled alike.", "VALUE"),
            _option(
                "--tolerance",
                "For floats, in place of the element type's.",
                type=_Quantity("float", float, zero=True),
            ),
            _option("--check-finite", "A NaN or an infinity in a result fails.", is_flag=True),
            _many("--parameters", "An .irpa, .gguf or .safetensors file.", "[SCOPE=]FILE"),
            _many("--module modules", "A program to load first; or the workload itself.", "FILE"),
            _option("--steps", "Training steps, or how often to make the calls.", "N", type=COUNT),
            _many("--param params", "A value for ${NAME}, or of a built-in.", "NAME=VALUE"),
            _option(
                "--seed",
                "For made inputs, weights and schedules.",
                "N",
                type=click.IntRange(0, 2**31 - 1),
                default=0,
            ),
        ],
        "GPT-2": [
            _option("--model", "A GPT-2 on Hugging Face, or a folder.", "NAME"),
            _option("--text", "What to learn."),
            _option("--text-file", "A file with what to learn.", type=_FILE),
            _option("--batch", "Sequences in each step.", "N", type=COUNT),
            _option("--sequence-length", "Tokens in each sequence.", "N", type=COUNT),
            _option("--learning-rate", "Adafactor's.", type=_Quantity("float", float)),
        ],
        "Lane": [
            _many(
                "--driver --device drivers",
                "local-task (default), local-sync, vmvx, cuda...",
                "NAME",
            ),
            _option("--backend", "The compiler's backend, if not the driver's usual one.", "NAME"),
            _many("--sanitizer sanitizers", "plain (default), asan or tsan.", "NAME"),
            _option("--workers", "local-task's threads.", "N", type=click.IntRange(1, MAX_WORKERS)),
            _option("--iree", "A release or a release candidate, installed on demand.", "VERSION"),
            _option("--iree-runtime", "Another release for the runtime alone.", "VERSION"),
            find_links_option(),
            compiler_option(),
            _many("--runtime runtimes", "An IREE runtime that you built; one a flavour.", "PATH"),
            _option(
                "--engine",
                "What drives the runtime; chosen for you by default.",
                type=click.Choice(["wheel", "tool", "embedded", "runner"]),
            ),
            _option("--target", "Compile for macos-arm64, ios-simulator-arm64...", "NAME"),
            _option("--launcher", "A command to run the runtime under, such as qemu.", "COMMAND"),
            _many("--compile-flag compile_flags", "For iree-compile.", "FLAG"),
            _many("--run-flag run_flags", "For the runtime.", "FLAG"),
            _option("--no-probe", "Leave the flight recorder out of plain lanes.", is_flag=True),
            _option("--timeout", "For each call. By default it scales.", type=DURATION),
            _option("--memory-limit", "For each child; what is free by default.", type=SIZE),
        ],
    }


def _sites(_ctx: click.Context, _param: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    if not texts:
        return ()
    from ireeharness.engines.holds.sites import split

    sites = tuple(dict.fromkeys(site.strip() for text in texts for site in text.split(",")))
    if len(sites) > 1 and "all" in sites:
        raise click.BadParameter("`all` takes every site in turn, so it cannot go with another.")
    for site in sites:
        split(site)
    return sites


hold_option = click.option(
    "--hold",
    "holds",
    multiple=True,
    metavar="SITE",
    callback=_sites,
    help="Delay the threads that reach this site of the scheduler, or `all` in turn.",
)

_REPORTS = {
    "json": "The results, for scripts. `-` is standard output.",
    "junit": "JUnit XML, for CI.",
    "sarif": "SARIF, for code scanning.",
    "html": "One self-contained page.",
    "trace": "The workers' timeline, for Perfetto.",
}


def report_options() -> list[click.Option]:
    return [_option(f"--{name}", text, type=_FILE) for name, text in _REPORTS.items()]


def take_report_files(values: dict[str, Any]) -> ReportFiles:
    return ReportFiles({name: path for name in _REPORTS if (path := values.pop(name))})


class WorkloadCommand(click.Command):
    """Its callback gets the shared options as a `Request`, and then its own."""

    def __init__(self, *args: Any, reports: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._own = list(self.params)
        self._sections = _sections() | ({"Reports": report_options()} if reports else {})
        self._shared: list[click.Parameter] = [o for s in self._sections.values() for o in s]
        self._shared.append(click.Argument(["source"], required=False, metavar="[WORKLOAD]"))
        self.params += self._shared
        self.epilog = (
            "WORKLOAD is gpt2-tiny (the default) or another built-in; a .mlir, .mlirbc, .vmfb, "
            ".onnx, .pt2 or .toml file; FILE.py:NAME for JAX or PyTorch; or `-- PROGRAM ARGS` for "
            "an executable. "
            "Whole iree-compile and iree-run-module commands can be pasted in, or given in a file."
        )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        options = [p for p in self.get_params(ctx) if isinstance(p, click.Option)]
        command = pasted.Command(
            {name: not p.is_flag for p in options for name in (*p.opts, *p.secondary_opts)},
            MAX_WORKERS,
            writes_results=any(p.name == "outputs" for p in options),
            writes_module=self.name == "build",
            compares_drivers=self.name in ("matrix", "ios"),
            varies_releases=self.name == "bisect",
        )
        ours = pasted.translate(args[:end], command)
        ctx.meta[_TYPED], ctx.meta[_NOTES] = [*ours.arguments, *args[end:]], ours.notes
        ctx.meta[_PROGRAM] = args[end + 1 :] if args[end:] else None
        return super().parse_args(ctx, list(ours.arguments))

    def invoke(self, ctx: click.Context) -> Any:

        values = ctx.params
        files = take_report_files(values) if "Reports" in self._sections else ReportFiles({})
        shared = {p.name: values.pop(p.name) for p in self._shared if p.name and p.name in values}
        request = Request.parse(shared, ctx.meta.get(_PROGRAM), files)
        assert self.callback is not None
        with progress_shown():
            result = self.callback(request, **values)
        if not isinstance(result, Report):
            for note in ctx.meta[_NOTES]:
                complain(f"Note: {note}")
            return result
        result.notes += ctx.meta[_NOTES]
        if request.options.arguments is not None:
            result.notes += _capture_advice(request, result)
        return finish(result, request.files)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = [*self._own, *filter(None, [self.get_help_option(ctx)])]
        sections: dict[str, Sequence[click.Parameter]] = {"Options": own, **self._sections}
        for title, options in sections.items():
            with formatter.section(title):
                formatter.write_dl([row for o in options if (row := o.get_help_record(ctx))])


def _capture_advice(request: Request, report: Report) -> list[str]:
    from ireeharness.commands.capture import application
    from ireeharness.frontends import executable

    advice = application.advice(executable.load(request.source, request.options))
    is_said = report.verdict and report.verdict.next_step == advice
    return [advice] if advice and not is_said else []


def typed_without(valued: Set[str], flags: Set[str] = frozenset()) -> list[str]:
    """The running command's line in our own spelling, less these options and the reports'."""
    from ireeharness.commands.rerun import without

    reports = {name for option in report_options() for name in option.opts}
    return without(click.get_current_context().meta[_TYPED], valued | reports, flags)


workload_command = functools.partial(click.command, cls=WorkloadCommand)
"""Decorates `def command(request: Request, **own_options)`, which returns a report or a status."""
