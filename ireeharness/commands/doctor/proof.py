"""What it takes to prove a detector: it reports a planted fault, and not the correct twin."""

import resource
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from ireeharness.engines.select import prepare
from ireeharness.errors import CannotTest, HarnessError, MachineTrouble
from ireeharness.host import machine, trouble
from ireeharness.host.stopping import CancellableThreads, wait_for_any
from ireeharness.progress import activity
from ireeharness.results import Fault, Finding, Lane, Limits, Sanitizer
from ireeharness.results.report import DetectorOutcome, DetectorResult
from ireeharness.trials.lane import LaneRun, run_lane
from ireeharness.workload import Workload

# Some faults never end unless they are detected. This is several times what the slowest one takes.
_MOST_SECONDS = 30.0


class Proof(NamedTuple):
    """What an experiment showed of its detector."""

    outcome: DetectorOutcome
    detail: str
    seen: tuple[Finding, ...] = ()


class Detector(NamedTuple):
    name: str
    experiment: Callable[[Mapping[Sanitizer, Lane]], Proof]
    """It is given local-task in each flavour, on the user's release, compiler and runtimes, and
    need not use any. It raises `CannotTest` where it cannot run."""


@dataclass(frozen=True)
class Twins:
    """Two uses of one program: a correct one, and one with a planted fault."""

    correct: Workload
    faulty: Workload
    fault: str
    """What the detector must report, as in "it found ..."."""
    is_fault: Callable[[Finding], bool]

    def prove(self, lane: Lane, limits: Limits | None = None, trials: int = 1) -> Proof:
        twin = run(self.correct, lane, limits, trials).or_raise().result
        if twin.status == "fail":
            return false_alarm(twin.findings)
        # The twin has shown that the lane runs. So a skip is now a fault that nothing stopped.
        result = run(self.faulty, lane, limits, trials).result
        if any(map(self.is_fault, found := result.findings)):
            return Proof("works", f"It found {self.fault}.")
        instead = f"It reported {_told(found)}." if found else result.reason or "The lane passed."
        return Proof("missed", f"It did not find {self.fault}. {instead}", tuple(found))


def run(
    workload: Workload, lane: Lane, limits: Limits | None = None, trials: int = 1, seed: int = 0
) -> LaneRun:
    """Raises for what says nothing of a detector: the compiler's failure, or the machine's."""
    try:
        prepare(workload, lane, Limits())  # `limits` are too tight for the compiler
    except Fault as fault:
        raise CannotTest(f"Its program could not be built: {fault.finding.message}") from fault
    ran = run_lane(
        workload, lane, limits or Limits(), trials=trials, seed=seed, allowance=_MOST_SECONDS
    )
    if ran.result.machine_trouble:
        raise MachineTrouble(ran.result.reason or "Trouble with the machine cut it short")
    return ran


def false_alarm(found: Sequence[Finding]) -> Proof:
    return Proof("false-alarm", f"In a correct program it reported {_told(found)}.", tuple(found))


def _told(found: Sequence[Finding]) -> str:
    return "; ".join(f"{finding.kind}: {finding.message.rstrip('.')}" for finding in found)


def prove_all(
    detectors: Sequence[Detector], lanes: Mapping[Sanitizer, Lane]
) -> list[DetectorResult]:
    """Side by side. Ctrl-C returns fewer results than there are detectors: the finished ones."""
    threads, started = CancellableThreads(machine.cores()), list[Future[DetectorResult]]()
    with _without_core_dumps():
        try:
            with suppress(KeyboardInterrupt):
                started.extend(threads.submit(_prove, detector, lanes) for detector in detectors)
                for future in started:
                    wait_for_any([future])
        finally:
            for future in started:
                future.cancel()
            threads.cancel()
    return [
        future.result()
        for future in started
        if not (future.cancelled() or isinstance(future.exception(), KeyboardInterrupt))
    ]


def _prove(detector: Detector, lanes: Mapping[Sanitizer, Lane]) -> DetectorResult:
    name = detector.name
    try:
        with activity(f"Proving the {name} detector"), trouble.recognized():
            outcome, detail, seen = detector.experiment(lanes)
    except HarnessError as error:
        troubled = isinstance(error, MachineTrouble)
        return DetectorResult(
            name=name, outcome="cannot-run", detail=str(error), machine_trouble=troubled
        )
    return DetectorResult(name=name, outcome=outcome, detail=detail, seen=list(seen))


@contextmanager
def _without_core_dumps() -> Iterator[None]:
    """For the children that start meanwhile, some of which crash on purpose."""
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, before)
