"""`matrix`: drivers and sanitizers, run side by side and compared."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from ireeharness.compiler import devices, flags
from ireeharness.engines.base import Trial
from ireeharness.engines.setting import Setting
from ireeharness.errors import MachineTrouble
from ireeharness.host import trouble
from ireeharness.results import (
    CPU_DRIVERS,
    SANITIZERS,
    Finding,
    Lane,
    LaneResult,
    Limits,
    Report,
    Sanitizer,
)
from ireeharness.trials import judge
from ireeharness.trials.judge import Judgement
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.summary import fail
from ireeharness.trials.together import run_together
from ireeharness.workload import Workload


def matrix(
    workload: Workload,
    lane: Lane | None = None,
    limits: Limits | None = None,
    *,
    drivers: Sequence[str] = CPU_DRIVERS,
    sanitizers: Sequence[Sanitizer] = SANITIZERS,
    runtimes: Mapping[Sanitizer, str] | None = None,
    seed: int = 0,
    budget: float | None = None,
    on_lane: Callable[[LaneResult], None] | None = None,
) -> Report:
    """Runs `lane` with each driver and sanitizer. `runtimes` has the user's own, by flavour.

    A lane whose calls would outlast `budget` seconds is skipped. `on_lane` gets each lane's result
    as it ends, which is before the lanes are compared.
    """
    base, runtimes = lane or Lane(), runtimes or {}
    if workload.is_executable:
        drivers, sanitizers = [base.driver], [base.sanitizer]  # both are built into the program
    lanes = [
        base.with_driver(d).replace(sanitizer=s, runtime=runtimes.get(s))
        for s, d in product(dict.fromkeys(sanitizers), dict.fromkeys(drivers))
    ]
    if devices.driver_for(flags.of_user(workload, base)) in drivers:
        # That device has a lane of its own, and the CPU's are there to be compared with it.
        lanes = [one.replace(backend=one.target_backend) for one in lanes]
    runs = run_together(workload, lanes, limits or Limits(), seed, budget, on_lane)
    interrupted = any(run.interrupted for run in runs)
    try:
        if not interrupted:
            with trouble.recognized():
                _compare(runs)
    except KeyboardInterrupt:
        interrupted = True
    except MachineTrouble as error:
        runs[0].result.notes.append(f"The lanes were not compared. {error}")
        runs[0].result.machine_trouble = True
    order = list(dict.fromkeys(drivers))
    results = sorted((run.result for run in runs), key=lambda result: order.index(result.driver))
    return Report(command="matrix", workload=workload.name, lanes=results, interrupted=interrupted)


class _Passed(NamedTuple):
    setting: Setting
    trial: Trial
    result: LaneResult

    def against(self, other: "_Passed") -> Judgement:
        return judge.against_lane(self.setting, self.trial, other.trial, other.result.label)

    def fail(self, finding: Finding) -> None:
        fail(self.result, finding)
        self.result.agrees = None


def _compare(runs: Sequence[LaneRun]) -> None:
    """Holds lanes of one module to each other bit for bit, and then the modules by tolerance."""
    groups: dict[object, list[_Passed]] = {}
    for run in runs:
        if not (run.trial and run.setting and run.result.status == "pass"):
            continue
        ours, lane = _Passed(run.setting, run.trial, run.result), run.setting.lane
        # Modules are named after their contents.
        group = groups.setdefault(run.setting.modules if judge.is_repeatable(lane) else lane, [])
        if not group:
            group.append(ours)
            continue
        label = group[0].result.label
        if fault := judge.against_same_module(
            ours.setting, ours.trial, group[0].trial, f"{label} (the same module)", "same-module"
        ):
            ours.fail(fault)
        elif ours.trial.results:
            ours.result.agrees = f"bitwise with {label}"
            group.append(ours)
    standards, *others = list(groups.values()) or [[]]
    for group in others:
        _compare_modules(group, standards)


def _compare_modules(group: Sequence[_Passed], standards: Sequence[_Passed]) -> None:
    """Neither is an oracle: where ours is excused, the other may be the one that is wrong."""
    ours, standard = group[0], standards[0]
    forth = ours.against(standard)
    back = standard.against(ours) if forth.excuses and not forth.fault else Judgement()
    for fault, guilty in ((forth.fault, group), (back.fault, standards)):
        for passed in guilty:
            if fault and passed.result.status == "pass":
                passed.fail(fault)
    if all(excuse.agrees for excuse in forth.excuses):
        forth.excuses = back.excuses
    if not back.fault:
        ours.result.notes += forth.notes(ours.result.label)
    if not (forth.fault or back.fault or forth.excuses):
        ours.result.agrees = f"within tolerance with {standard.result.label}"
