"""The public API. These names, and `ireeharness.export`'s, keep working in later releases."""

from ireeharness.commands.bisect import bisect
from ireeharness.commands.build import build
from ireeharness.commands.bundle.bundle import bundle
from ireeharness.commands.capture.capture import capture
from ireeharness.commands.doctor.doctor import doctor
from ireeharness.commands.explain import explain
from ireeharness.commands.export import export
from ireeharness.commands.ios.plan import SimulatorOptions
from ireeharness.commands.ios.run import ios
from ireeharness.commands.matrix import matrix
from ireeharness.commands.merge import merge
from ireeharness.commands.replay import replay
from ireeharness.commands.run import run
from ireeharness.commands.shrink.shrink import shrink
from ireeharness.commands.stress.run import stress
from ireeharness.commands.sweep.sweep import sweep
from ireeharness.commands.triage.triage import triage
from ireeharness.errors import CannotTest, HarnessError, UsageError
from ireeharness.frontends.load import load
from ireeharness.host.releases import find_links
from ireeharness.reports.json import read as read_report
from ireeharness.results import Fault, Finding, Lane, Limits, Report
from ireeharness.trials.case import Case
from ireeharness.trials.search.points import SearchOptions
from ireeharness.workload.options import WorkloadOptions

__all__ = [
    "CannotTest",
    "Case",
    "Fault",
    "Finding",
    "HarnessError",
    "Lane",
    "Limits",
    "Report",
    "SearchOptions",
    "SimulatorOptions",
    "UsageError",
    "WorkloadOptions",
    "bisect",
    "build",
    "bundle",
    "capture",
    "doctor",
    "explain",
    "export",
    "find_links",
    "ios",
    "load",
    "matrix",
    "merge",
    "read_report",
    "replay",
    "run",
    "shrink",
    "stress",
    "sweep",
    "triage",
]
