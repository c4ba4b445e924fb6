"""Says which dispatch has the op that goes wrong."""

from ireeharness.compiler.ir import dump
from ireeharness.compiler.ir.sources import Sources
from ireeharness.trials.lane import LaneRun


def guilty(run: LaneRun, source: str | None) -> tuple[str | None, str | None]:
    """The only dispatch with an op of that line or node, and the line.

    Without a line, it is the program's only dispatch, with its own.
    """
    setting, trial = run.setting, run.trial
    if not (setting and setting.compiled and trial) or setting.workload.is_prebuilt:
        return None, source
    sources = Sources(dump.read(setting.compiled.folder), setting.workload.program)
    if source and len(named := sources.dispatches_at(source)) == 1:
        return named[0], source
    ran = list(dict.fromkeys(span.dispatch for span in trial.timeline))
    if not source and setting.statistics and setting.statistics.dispatches == len(ran) == 1:
        return ran[0], sources.line_of(ran[0])
    return None, source
