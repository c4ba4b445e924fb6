"""`merge`: adds up the shards of one campaign."""

import json
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ireeharness.commands.stress import journal as journals
from ireeharness.commands.stress.journal import Progress
from ireeharness.commands.stress.summary import Summary, report_of
from ireeharness.errors import UsageError
from ireeharness.reports import json as json_reports
from ireeharness.results import Report
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.seeds import Overlap
from ireeharness.trials.summary import blank_result
from ireeharness.trials.tally import Tally
from ireeharness.units import count
from ireeharness.workload import files

_NAMED_SHARDS = 8


class _Document(msgspec.Struct):
    stress: Summary | None = None


def merge(paths: Sequence[Path]) -> Report:
    """Each path is a shard's journal, or the report that its `--json` wrote."""
    if not paths:
        raise UsageError("There is nothing to merge", "Name the shards' reports or journals.")
    parts = [(path, _read(files.existing(path, "shard"))) for path in paths]
    first, campaign = parts[0][0], parts[0][1].campaign
    tally = Tally()
    for path, part in parts:
        if part.campaign.id != campaign.id:
            raise UsageError(
                f"{first} and {path} are of different campaigns",
                "Shards need the same workload, lane, IREE release and --seed.",
            )
        try:
            tally += part.tally
        except Overlap as overlap:
            seed = overlap.seed
            other = next(p for p, q in parts if any(a <= seed < b for a, b in q.tally.seeds))
            raise UsageError(
                f"{other} and {path} both count trial {seed}",
                "Name each shard once, and give them all the same --trials and N.",
            ) from None
    run = LaneRun(
        blank_result(campaign.lane, None if tally.trials else "No shard finished a trial."), tally
    )
    run.count()
    seconds = max(part.seconds for _, part in parts)  # they ran side by side
    report = report_of("merge", campaign.replace(shard=(1, 1)), run, seconds)
    report.notes += _lacking(parts)
    assert isinstance(report.stress, Summary)
    report.stress.unfinished = any(part.unfinished for _, part in parts)
    return report


def _lacking(parts: list[tuple[Path, Progress]]) -> list[str]:
    notes = [f"{path} holds no trial." for path, part in parts if not part.tally.trials]
    notes += [
        f"{path} was interrupted or cut short after {count(part.tally.trials, 'trial')}, and only "
        "those are counted. Finish it with `stress --resume`."
        for path, part in parts
        if part.unfinished and part.tally.trials
    ]
    present = {part.campaign.shard for _, part in parts}
    for shards in sorted({shards for _, shards in present}):
        absent = shards - sum(n == shards for _, n in present)
        first = range(1, min(shards, len(present) + _NAMED_SHARDS) + 1)
        names = [f"{i}/{shards}" for i in first if (i, shards) not in present]
        if absent:
            more = ", ..." if absent > len(names) else ""
            notes.append(f"Shards left out: {', '.join(names)}{more}")
    return notes


def _read(path: Path) -> Progress:
    if journals.is_journal(path):
        return journals.read(path)
    report = json_reports.read(path)
    try:
        summary = msgspec.convert(json.loads(files.read_text(path)), _Document).stress
        if not (summary and summary.campaign and summary.tally is not None and report.lanes):
            raise UsageError(
                f"{path} is not the report of a campaign",
                "Give what `stress --shard I/N --json FILE` wrote, or its journal.",
            )
        journals.require_version(summary.campaign.version, path)
        tally = summary.tally.checked()
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}", "Run that shard again.") from error
    if not tally.trials and report.lanes[0].findings:
        raise UsageError(
            f"{path} failed before its first trial: {report.lanes[0].findings[0].message}",
            "See that shard's own report.",
        )
    example = report.lanes[0] if tally.trials else None
    unfinished = summary.unfinished or report.interrupted
    return Progress(summary.campaign, tally.replace(example=example), summary.seconds, unfinished)
