"""Puts the input of the guilty pass into a bundle."""

import shlex
from pathlib import Path

import msgspec

from ireeharness.commands.bundle.privacy import Scrubber
from ireeharness.commands.bundle.weights import Allowance
from ireeharness.culprits.compiling.search import find_reproducer
from ireeharness.culprits.search import Failure
from ireeharness.host import cache, stopping
from ireeharness.results import Report
from ireeharness.results.report import Culprit
from ireeharness.trials import refusals
from ireeharness.trials.case import Case

_NAME = "reproducer.mlir"
_SECONDS = 180.0


def pack(
    culprit: Culprit | None, allowance: Allowance, scrubber: Scrubber, notes: list[str]
) -> Culprit:
    """Returns the reproducer's name and command as they are in the bundle."""
    if not (culprit and culprit.reproducer):
        return Culprit()
    # A report from elsewhere could name any file.
    path = Path(culprit.reproducer).resolve()
    if not (path.is_relative_to(cache.root().resolve() / "reproducer") and path.is_file()):
        return Culprit()
    if not (name := allowance.add(path, _NAME)):
        notes.append("The pass's input is large, and was left out. --with-weights packs it.")
        return Culprit()
    notes.append(
        f"{name} is the input of the pass {culprit.pass_name or 'that was left out first'}."
    )
    command = culprit.command and culprit.command.replace(shlex.quote(culprit.reproducer), name)
    for word in shlex.split(command or ""):
        if command and (tool := Path(word).name) in ("iree-opt", "iree-compile"):
            command = command.replace(shlex.quote(word), tool, 1)
    return Culprit(reproducer=name, command=command and scrubber.flag(command))


def find(case: Case, packed: Case) -> Culprit | None:
    """`packed` has the bundle's files, and the failure that they showed.

    The report's reproducer is of the whole program, which is not to be sent once it has been cut.
    """
    if packed.finding and packed.finding.in_compiler:
        limits = refusals.limits_after(packed.finding, packed.workload, packed.limits)
        with stopping.within(_SECONDS):
            return find_reproducer(Failure(packed.workload, packed.lane, limits, packed.finding))
    if not (report := case.report) or not (verdict := report.before_shrinking().verdict):
        return None
    if report.shrink:
        return verdict.culprit if report.shrink.kept_the_program else None
    return verdict.culprit if report.workload == case.workload.name else None


def in_report(report: Report, packed: Culprit) -> Report:
    """The report, naming no reproducer but the bundle's."""
    verdict = report.before_shrinking().verdict
    if not (verdict and verdict.culprit):
        return report
    culprit = verdict.culprit.replace(reproducer=packed.reproducer, command=packed.command)
    verdict = msgspec.structs.replace(verdict, culprit=culprit)
    if report.shrink:
        return report.replace(shrink=msgspec.structs.replace(report.shrink, verdict=verdict))
    return report.replace(verdict=verdict)
