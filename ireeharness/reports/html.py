"""One self-contained page for any report. It holds no script, and loads nothing."""

import functools
import re
import shlex
import statistics
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from ireeharness import units
from ireeharness.diagnostics.frames import is_noise
from ireeharness.reports import axes, loss_chart, profile_chart, timeline_chart
from ireeharness.reports.excerpts import Line, excerpt
from ireeharness.reports.grid import grid_of
from ireeharness.results import LaneResult, Report, culprit_wording, wording
from ireeharness.results.report import Window

# `triage` fails in many lanes for one reason, and a few of their timelines show it.
_MOST_TIMELINES = 3

_CODE = re.compile(r"`([^`\n]+)`")


def render(report: Report) -> str:
    @functools.cache
    def source_lines(source: str | None, context: int) -> list[Line]:
        # The files that a log from elsewhere names are not the ones here, whatever their paths.
        return [] if report.command == "explain" else excerpt(source, context)

    page = _templates().get_template("report.html.j2")
    text = page.render(
        report=report,
        headline=wording.headline(report),
        sightings=wording.sightings(report),
        grid=None if report.verdict else grid_of(report.lanes),
        losses=loss_chart.lay_out(report.lanes),
        profile=profile_chart.lay_out(report.verdict.profile if report.verdict else []),
        timelines=[timeline_chart.lay_out(lane) for lane in _worth_a_timeline(report)],
        source_lines=source_lines,
    )
    return wording.without_ci_commands(wording.printable(text), "xml")


def _worth_a_timeline(report: Report) -> list[LaneResult]:
    """The lane that confirmed the window, or else the failing lanes, those with most workers first.

    If none failed, the busiest one.
    """
    recorded = [lane for lane in report.lanes if lane.timeline or lane.holds]
    if window := report.window:
        confirming = [lane for lane in recorded if _confirms(lane, window)]
        if confirming:
            return confirming[:1]  # later ones are the controls, which keep the hold
    recorded.sort(key=lambda lane: -len({span.worker for span in lane.timeline}))
    return [lane for lane in recorded if lane.status == "fail"][:_MOST_TIMELINES] or recorded[:1]


def _confirms(result: LaneResult, window: Window) -> bool:
    sites = result.lane.holds if result.lane else ()
    return result.status == "fail" and ",".join(sites) == window.site


def _settings(result: LaneResult) -> list[tuple[str, str]]:
    lane = result.lane
    step = statistics.median(result.step_seconds) if result.step_seconds else None
    settings = {
        "Backend": result.backend,
        "Engine": result.engine,
        "IREE": result.iree,
        "Compiler": lane and lane.compiler,
        "CPU": result.cpu and wording.cpu_text(result.cpu),
        "CPU features": result.cpu and result.cpu.features.replace(",", ", "),
        "Runtime": lane and (lane.runtime or lane.iree_runtime),
        "Compile flags": lane and shlex.join(lane.compile_flags),
        "Run flags": lane and shlex.join(lane.run_flags),
        "Chaos": "on" if lane and lane.chaos else None,
        "Median step": step and wording.duration(step),
        "Peak memory": result.peak_memory and units.format_size(result.peak_memory),
        "Outputs": "\n".join(result.outputs),
    }
    return [(label, str(value)) for label, value in settings.items() if value]


def _prose(text: str) -> Markup:
    """Sets what is between backticks as code. Text with a stray backtick stays as it is."""
    if "`" in _CODE.sub("", text):
        return escape(text)
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(text))))


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["prose"] = _prose
    environment.globals.update(
        words=wording,
        command_text=culprit_wording.command_text,
        count=units.count,
        is_noise=is_noise,
        settings=_settings,
        WIDTH=axes.WIDTH,
        COLOURS=axes.COLOURS,
    )
    return environment
