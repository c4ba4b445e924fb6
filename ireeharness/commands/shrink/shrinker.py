"""The cuts that `shrink` tries. It always holds the smallest case that was seen to fail."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ireeharness.commands.shrink import isolate, stand_ins
from ireeharness.commands.shrink.cuts import reductions
from ireeharness.commands.shrink.reduce import Reducer
from ireeharness.compiler.compile import lower_to_flow
from ireeharness.compiler.ir import flow
from ireeharness.compiler.tools import compiler_of
from ireeharness.culprits.ops import cuts, dispatches, find, runners
from ireeharness.culprits.search import Failure
from ireeharness.engines.select import resolve
from ireeharness.errors import CannotTest, MachineTrouble, UsageError
from ireeharness.host import stopping
from ireeharness.host.machine import cores
from ireeharness.progress import activity
from ireeharness.results import Fault, Finding, Lane, Limits
from ireeharness.trials import refusals
from ireeharness.trials.baseline import REFERENCE, held_to
from ireeharness.trials.tracker import FailureTracker, Sighting
from ireeharness.workload import Workload

Item = TypeVar("Item")

_FEWER_WORKERS = (1, 2, 4, 8, 16, 32)
_HOW_WRONG = ("first_index", "count", "largest_error")


class Shrinker:
    def __init__(
        self,
        workload: Workload,
        lane: Lane,
        tracker: FailureTracker,
        first: Sighting,
        deadline: float,
        good: Lane | None = None,
    ) -> None:
        """`good` is a lane in which another compiler got the whole workload right."""
        self._good, self._whole = good, workload
        self.lane, self.sighting = lane, first
        self.notes: list[str] = []
        self.dispatches = first.dispatches
        """In the program, before any was isolated."""
        self.isolated: str | None = None
        self._tracker, self._deadline = tracker, deadline
        self._reducer: Reducer | None = None
        self._earlier: list[Workload] = []
        self._fingerprint: object = None
        self._judge: str | Lane | None = None
        """What gives a part of the program its expected results, if the failure needs any."""
        # Once calls are cut, the expected results would fail for that alone.
        self._by_expected = (
            first.finding.kind == "wrong-result"
            and first.finding.details.get("against") != "trials"
        )
        self.workload = workload if self._by_expected else workload.unchecked()

    def run(self) -> None:
        """Raises `TimeoutError` at the deadline."""
        findings = self._tracker.learn(self.workload, self.lane, self.sighting)
        if self._by_expected and len({_how_wrong(finding) for finding in findings}) == 1:
            self._fingerprint = _how_wrong(findings[0])
        if self.sighting.finding.in_compiler:
            steps = [self._cut_compilation]
        else:
            steps = [
                self._cut_calls,
                self._cut_lane,
                self._cut_flags,
                self._cut_files,
                self._cut_out_ops if self._by_expected else self._isolate,
                self._replace_recorded,
            ]
        for step in steps:
            step()

    def result(self) -> Workload:
        if self._reducer and self.workload.program != self._whole.program:
            return self._reducer.with_calls(self.workload)
        # With every call left, the expected results hold again. They may be all that lets stock
        # tools show an overrun or a race.
        whole = self._whole.unchecked()
        is_whole = (self.workload.program, self.workload.calls) == (whole.program, whole.calls)
        return replace(self.workload, calls=self._whole.calls) if is_whole else self.workload

    def _try(self, workload: Workload, lane: Lane | None = None) -> bool:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        seen = self._tracker.sees(workload, lane or self.lane)
        if seen and self._fingerprint in (None, _how_wrong(seen.finding)):
            self._earlier.append(self.workload)
            self.workload, self.lane, self.sighting = workload, lane or self.lane, seen
            return True
        return False

    def _cut(
        self, what: str, items: Sequence[Item], make: Callable[[list[Item]], Workload | None]
    ) -> None:
        def still_fails(kept: list[Item]) -> bool:
            return (workload := make(kept)) is not None and self._try(workload)

        with activity(f"Cutting the {what}") as update:
            for kept in reductions(items, still_fails):
                update(f"Cutting the {what}: {len(kept)} left")

    def _cut_calls(self) -> None:
        whole = replace(self.workload, stop_below=None)
        last = self.sighting.finding.call
        if last is not None and last + 1 < len(whole.calls):
            self._try(replace(whole, calls=whole.calls[: last + 1]))
        if self._by_expected and not (self.sighting.stateless or self._fingerprint):
            return  # with other state, another wrong result would pass for this one
        whole = replace(self.workload, stop_below=None)
        self._cut("calls", range(len(whole.calls)), whole.with_calls)

    def _cut_lane(self) -> None:
        if self.lane.chaos:
            self._try(self.workload, self.lane.replace(chaos=False))
        if self.lane.hal_driver != "local-task" or self.lane.chaos:
            return
        with activity("Cutting the workers"):
            for workers in _FEWER_WORKERS:
                if workers >= (self.lane.workers or cores() + 1):
                    break
                if self._try(self.workload, self.lane.replace(workers=workers)):
                    break

    def _cut_flags(self) -> None:
        self._cut_fields("flags", ("compile_flags", "cpu_flags", "run_flags"))
        if self.workload.keep_heap:
            self._try(replace(self.workload, keep_heap=False))

    def _cut_files(self) -> None:
        self._cut_fields("files", ("companions", "parameters"))

    def _cut_fields(self, what: str, fields: Sequence[str]) -> None:
        whole = self.workload

        def make(kept: list[tuple[str, object]]) -> Workload:
            chosen = {name: tuple(item for of, item in kept if of == name) for name in fields}
            return replace(whole, **chosen)  # type: ignore[arg-type]

        self._cut(what, [(name, item) for name in fields for item in getattr(whole, name)], make)

    def _cut_compilation(self) -> None:
        """Each cut gets only a short while to hang. The last is then held to the full wait."""
        limits, first = self._tracker.limits, self.sighting
        if not limits.timeout:
            self._tracker.limits = refusals.limits_after(first.finding, self.workload, limits)
        try:
            for step in (self._cut_flags, self._cut_files, self._reduce_program):
                step()
        except TimeoutError:
            self._wait_in_full(limits, first)
            raise
        self._wait_in_full(limits, first)

    def _wait_in_full(self, limits: Limits, first: Sighting) -> None:
        """Goes back, in ever longer steps, from cuts that are only slow to one that hangs."""
        if self._tracker.limits == limits:
            return
        self._tracker.limits, cuts, step = limits, [*self._earlier, self.workload], 1
        with activity("Waiting out the hang of the smallest program"):
            while len(cuts) > 1:
                if seen := self._tracker.sees(cuts[-1], self.lane):
                    self.workload, self.sighting = cuts[-1], seen
                    return
                if time.monotonic() > self._deadline:
                    self.notes.append("The budget ended before any cut was seen to hang for long.")
                    break
                cuts, step = cuts[: max(1, len(cuts) - step)], step * 2
        self.workload, self.sighting = cuts[0], first

    def _reduce_program(self) -> None:
        def accept(program: Path) -> bool:
            return self._try(replace(self.workload, program=program))

        try:
            is_refusal = self.sighting.finding.kind == "compile-error"
            self._reducer = Reducer(compiler_of(self.lane), accept, keep_constants=is_refusal)
            with activity("Reducing the program"):
                self._reducer.reduce(self.workload.program)
        except CannotTest as error:
            self.notes.append(f"The program could not be reduced further. {error.cause}")

    def _cut_out_ops(self) -> None:
        """For a wrong result: the first op to go wrong, with the operands that it really had."""
        lane = resolve(self.workload, self.lane)
        failure = Failure(self.workload, lane, self._tracker.limits, self.sighting.finding)
        try:
            with stopping.within(self._deadline - time.monotonic()):
                self._judge = _judge_of(failure, self._good)
                good = self._judge if isinstance(self._judge, Lane) else None
                blames = find.narrow_wrong(replace(failure, good=good))[0].blames
                place = blames[0].places[-1]
                at = f", at {place.source}" if place.source else ""
                self.notes.append(f"The first wrong result is that of {place.op}{at}.")
                parts = (cut for blame in blames for cut in cuts.around(blame, failure.workload))
                if not any(map(self._try_alone, parts)):
                    self.notes.append("No smaller program around that op was seen to fail.")
                elif self.sighting.dispatches == 1:
                    self.isolated = dispatches.guilty(failure.run(), place.source)[0]
        except MachineTrouble:
            raise
        except CannotTest as error:
            self.notes.append(f"No op was cut out. {error}")
        if time.monotonic() > self._deadline:
            raise TimeoutError

    def _isolate(self) -> None:
        finding = self.sighting.finding
        if self.sighting.dispatches == 1 and len(self.workload.calls) == 1:
            self.isolated = finding.dispatch
            return
        if finding.site != "kernel":
            self.notes.append("No dispatch was isolated, as the failure was not seen in a kernel.")
            return
        try:
            with activity("Isolating the dispatch"):
                lane = resolve(self.workload, self.lane)
                program = lower_to_flow(self.workload, lane, self._tracker.limits)
                self.dispatches = self.dispatches or program.dispatches
                if not self._isolate_from(program):
                    self.notes.append("No dispatch fails in that way by itself.")
        except (CannotTest, UsageError) as error:
            self.notes.append(f"No dispatch was isolated. {error}")
        except Fault as fault:
            self.notes.append(f"No dispatch was isolated. {fault.finding.message}")

    def _isolate_from(self, program: flow.Program) -> bool:
        whole, limits = self.workload, self._tracker.limits
        named = [one for one in program.launches if one.name == self.sighting.finding.dispatch]
        if not (suspects := named or list(program.launches)):
            return False
        recorder = isolate.Recorder(whole, self.lane, limits, program, suspects)
        for launch in suspects:
            for inputs in recorder.inputs(launch):
                alone = isolate.alone(whole, program, launch, inputs)
                before = self.workload, self.sighting, self.notes[:]
                if not self._try_alone(alone):
                    continue
                if self._fails_with_the_good_compiler():
                    self.workload, self.sighting, self.notes = before
                    self._tracker.expect(self.sighting.finding)
                    raise CannotTest(
                        f"By itself, {launch.name} also fails with the compiler that gets the "
                        "whole program right, so the fault comes before the dispatches are formed"
                    )
                self.isolated = launch.name
                return True
        return False

    def _fails_with_the_good_compiler(self) -> bool:
        """A dispatch is cut from a half-compiled program, and may hold only the fault's effect."""
        if not (good := self._good):
            return False
        lane = self.lane.replace(
            iree=good.iree, compiler=good.compiler, iree_runtime=good.iree_runtime
        )
        return self._tracker.sees(self.workload, lane, like=self.sighting.finding) is not None

    def _replace_recorded(self) -> None:
        """The real inputs had to fail first, or plain ones could show a fault of their own."""
        if self._by_expected and not self._judge:
            return
        with activity("Trying plain values"):
            for value in stand_ins.worth_replacing(self.workload):
                for candidate in stand_ins.candidates(self.workload.unchecked(), value):
                    if self._try_alone(candidate):
                        self.notes.append(f"Plain values stand in for the real {value.type}.")
                        break

    def _try_alone(self, alone: Workload) -> bool:
        """By itself, a dispatch may get another name, and a wrong result is one of its own."""
        if time.monotonic() > self._deadline:
            raise TimeoutError
        try:
            alone = held_to(alone, self._judge, self.lane, self._tracker.limits)
        except (CannotTest, UsageError):
            return False
        if seen := self._tracker.sees(alone, self.lane, like=self.sighting.finding):
            self._tracker.expect(seen.finding)
            self.workload, self.sighting = alone, seen
            if self._judge and (name := alone.calls[0].computed_by(0)):
                self.notes.append(f"Its expected results are those that {name} gives.")
        return seen is not None


def _judge_of(failure: Failure, good: Lane | None) -> str | Lane | None:
    """The reference, or else `good` or the other backend, if that gets the whole workload right."""
    if runners.on_reference(failure.workload):
        return REFERENCE
    backend = "llvm-cpu" if failure.lane.target_backend == "vmvx" else "vmvx"
    lanes = filter(None, (good, failure.lane.on_driver("local-task", backend)))
    return next((lane for lane in lanes if failure.run(lane=lane).result.status == "pass"), None)


def _how_wrong(finding: Finding) -> tuple[object, ...]:
    return tuple(finding.details.get(name) for name in _HOW_WRONG)
