"""Finds the first dispatch whose outputs go wrong, by tracing a bad lane and a good one."""

import re
from collections.abc import Iterator

from ireeharness.commands.triage.controls import Controls
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.investigation import Investigation
from ireeharness.compiler.ir import dump
from ireeharness.compiler.ir.sources import Sources
from ireeharness.engines.kinds import TOOL
from ireeharness.errors import UsageError
from ireeharness.results import Lane
from ireeharness.workload import Value, values
from ireeharness.workload.compare import compare

_NAME = "tracing each dispatch"
_TRACE = "--iree-flow-trace-dispatch-tensors"
_BLOCK = re.compile(r"^=== (?:\S+::)?(\S+) (inputs|outputs) ===\n((?:\w+=.*\n)*)", re.MULTILINE)

# Every tensor is printed as text, before and after each dispatch.
_MOST_BYTES = 1 << 20
_SECONDS = 40.0
# The trace has six digits, and the two lanes may sum in different orders.
_TOLERANCE = 1e-3

Trace = list[tuple[str, list[Value]]]


def find(study: Investigation, controls: Controls) -> tuple[str | None, str | None]:
    """The dispatch and its source line, as far as they can be found."""
    symptom = controls.symptom
    setting, trial = symptom.run.setting, symptom.run.trial
    if not (setting and setting.compiled and trial) or setting.workload.is_prebuilt:
        return None, None
    good = next((controls.passed[x] for x in _GOOD_LANES if x in controls.passed), None)
    ran = list(dict.fromkeys(span.dispatch for span in trial.timeline))
    statistics, inputs = setting.statistics, sum(call.input_bytes for call in setting.calls)
    small = statistics and inputs + statistics.scratch_bytes + statistics.state_bytes < _MOST_BYTES
    name = None
    if statistics and statistics.dispatches == 1 and len(ran) == 1:
        name = ran[0]
    elif good and not symptom.lane.checks_contract and small:
        name = first_difference(_trace(study, symptom.lane), _trace(study, good))
        if name:
            study.remark(_NAME, "fail", f"{name} is the first to differ from {good.label}")
    if name is None:
        return None, None
    name = next((full for full in ran if f"{full}_".startswith(f"{name}_")), name)
    return name, Sources(dump.read(setting.compiled.folder), setting.workload.program).line_of(name)


_GOOD_LANES = (X.SYNC, X.GENERIC_CPU, X.NO_MICROKERNELS, X.OTHER_RUNTIME, X.NATIVE, X.VMVX)


def _trace(study: Investigation, lane: Lane) -> Trace:
    lane = lane.replace(compile_flags=(*lane.compile_flags, _TRACE), engine=TOOL.name, probe=False)
    workload = study.workload.unchecked()
    trial = study.run(_NAME, lane, workload=workload, allowance=_SECONDS).trial
    return list(parse(trial.output)) if trial else []


def parse(text: str) -> Iterator[tuple[str, list[Value]]]:
    """Each dispatch with its outputs, up to the first that cannot be read."""
    for name, side, lines in _BLOCK.findall(text):
        if side == "outputs":
            try:
                yield name, values.parse_all(lines.splitlines())
            except UsageError:
                return


def first_difference(bad: Trace, good: Trace) -> str | None:
    """`None` also where the lanes form different dispatches, which cannot be compared."""
    for (name, got), (other, due) in zip(bad, good, strict=False):
        if name != other or [v.type for v in got] != [v.type for v in due]:
            return None
        if any(compare(a, b, tolerance=_TOLERANCE) for a, b in zip(got, due, strict=True)):
            return name
    return None
