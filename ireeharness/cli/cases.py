"""Gives `shrink` and `bundle` their case: from the command line, or from an earlier report."""

import re
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

import click
import msgspec

from ireeharness.cli.output import require_writable
from ireeharness.cli.request import Request
from ireeharness.errors import UsageError
from ireeharness.results import Lane, Limits, Report
from ireeharness.results.lane import EVERY_SITE

if TYPE_CHECKING:
    from ireeharness.trials.case import Case

report_option = click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Take the failing lane, seed and verdict from this --json report of the workload.",
)

# These load a workload as `run` does. The others take only a few steps of a built-in.
_WHOLE = ("run",)
_READS_STATE = ("matrix",)


def _case_of(request: Request, report_file: Path | None, chaos: bool) -> "Case":
    """A report may also stand in place of the workload, which it then names."""

    from ireeharness.reports import json
    from ireeharness.trials.case import Case, failure_in

    if request.source.endswith(".json") and request.options.arguments is None:
        report = json.read(Path(request.source))
        request = _as_in(report, request)
    elif report_file:
        report = json.read(report_file)
    else:
        lane = request.lane.replace(chaos=chaos)
        return Case(request.workload(brief=True), lane, request.limits, request.seed)
    failure_in(report)  # before the work of loading
    brief, read_state = report.command not in _WHOLE, report.command in _READS_STATE
    workload = request.workload(brief=brief, read_state=read_state)
    # A workload file may be what `shrink` made of it.
    if workload.name != report.workload and not request.source.endswith(".toml"):
        raise UsageError(
            f"The report is of {report.workload}, not of {workload.name}",
            "Name the workload that it was made from, or give the report alone.",
        )
    case = Case.from_report(workload, report, request.limits)
    given, usual = msgspec.structs.asdict(request.lane), Lane()
    chosen = {name: value for name, value in given.items() if value != getattr(usual, name)}
    chosen.pop("driver", None)  # a workload file's is weaker than the report's
    chosen |= (
        {"driver": request.lane.driver, "backend": given["backend"]} if request.drivers else {}
    )
    lane = case.lane.replace(**chosen, **{"chaos": True} if chaos else {})
    if lane.holds and _build(lane) != _build(case.lane):  # the sites are those of the report's
        lane = lane.replace(holds=EVERY_SITE)
    return replace(case, lane=lane if lane.hal_driver == "local-task" else lane.replace(holds=()))


def _build(lane: Lane) -> object:
    return lane.runtime, lane.iree_runtime or lane.iree, lane.engine, lane.target


def _as_in(report: Report, request: Request) -> Request:

    from ireeharness.workload.options import WorkloadOptions

    origin = report.origin
    if origin is None or report.command in ("sweep", "bundle", "replay"):
        raise UsageError(
            f"This report of `{report.command}` does not name one workload",
            "Name the workload yourself, or give a report of run, matrix, stress or triage.",
        )
    try:
        # msgspec reads no union of str and Path, so the companions are read by themselves.
        hints = {**get_type_hints(WorkloadOptions), "companions": list[str]}
        known = {name: value for name, value in origin.options.items() if name in hints}
        options = WorkloadOptions(**{k: msgspec.convert(v, hints[k]) for k, v in known.items()})
    except msgspec.ValidationError as error:
        raise UsageError(f"The report's origin is damaged: {error}", "Write it again.") from error
    own = request.limits
    limits = Limits(timeout=own.timeout or origin.timeout, memory=own.memory or origin.memory)
    return replace(request, source=origin.source, options=options, limits=limits)


def prepare(
    request: Request, output: Path | None, ending: str, **options: Any
) -> tuple["Case", Path]:
    """The case, and where to write it: by default under a name that nothing has yet."""
    if output:
        require_writable(output, "--output")  # before the work of loading the case
    case = _case_of(request, options["report"], options["chaos"]).against(options["against"])
    if output is None:
        stem = re.sub(r"\.(?:mlir|mlirbc|vmfb|toml|py|onnx|pt2)\b", "", case.workload.name)
        stem = re.sub(r"[^\w-]+", "-", stem, flags=re.ASCII).strip("-")[:64] or "workload"
        base, dot, suffix = ending.partition(".")
        names = (Path(f"{stem}-{base}{f'-{n}' if n > 1 else ''}{dot}{suffix}") for n in count(1))
        output = next(name for name in names if not name.exists())
        require_writable(output, "--output")
    return case, output
