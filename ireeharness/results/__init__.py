"""The records that every stage passes on. Their JSON form is the `--json` contract."""

from ireeharness.results.finding import Against, Details, Fault, Finding, Frame, Kind, Site, Stack
from ireeharness.results.lane import CPU_DRIVERS, SANITIZERS, EngineName, Lane, Limits, Sanitizer
from ireeharness.results.report import Checked, LaneResult, Layer, Report, Span, Status, Verdict
