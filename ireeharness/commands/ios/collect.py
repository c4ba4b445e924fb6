"""Gathers the evidence of a run in one folder."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from ireeharness.apple import crash_reports
from ireeharness.results import Finding, Report


def collect(report: Report, folder: Path) -> None:
    """Gives each lane a folder of its outputs, logs and `.ips` files, and points at those logs."""
    for number, lane in enumerate(report.lanes, 1):
        own = folder / f"{number}-{re.sub(r'[^a-z0-9]+', '-', lane.label.lower())}"
        if lane.outputs or lane.findings:
            own.mkdir(parents=True, exist_ok=True)
        if lane.outputs:
            (own / "outputs.txt").write_text("".join(f"{line}\n" for line in lane.outputs))
        lane.findings = [
            _with_copied_log(finding, own / f"{index}-{finding.kind}.log")
            for index, finding in enumerate(lane.findings, 1)
        ]
    report.notes.append(f"The outputs, logs and crash reports are in {folder}.")


def _with_copied_log(finding: Finding, copy: Path) -> Finding:
    if finding.log is None:
        return finding
    shutil.copyfile(finding.log, copy)
    for report in crash_reports.named_in(copy.read_text(errors="replace")):
        with suppress(FileNotFoundError):  # macOS retires old ones, and the log holds its text
            shutil.copyfile(report, copy.with_name(report.name))
    return finding.replace(log=str(copy))
