"""Puts the probe into one child process, and reads what it saw there."""

import dataclasses
import functools
from pathlib import Path

from ireeharness import locations
from ireeharness.compiler.ir import barriers, dump
from ireeharness.compiler.ir.sources import Sources
from ireeharness.compiler.probe_plan import ProbePlan
from ireeharness.engines.probe import faults, reports
from ireeharness.engines.probe.record import FlightRecord, Seen
from ireeharness.results import Checked, Finding, Frame, Lane, Span
from ireeharness.results.signature import merge
from ireeharness.toolchain import sanitizers
from ireeharness.workload.spec import is_module

_NOTES = {
    Seen.UNKNOWN_ABI: "Some kernels went unwatched: the probe knows only versions 5 and 6 of "
    "IREE's library ABI.",
    Seen.OUT_OF_ROOM: "Some kernels went unwatched: the probe ran out of room for them.",
    Seen.ORDER_UNCHECKED: "The order of dispatches was not checked against the program's barriers, "
    "which are unknown for a prebuilt module and for some programs with dynamic shapes.",
    Seen.NEIGHBOURS_UNCHECKED: "In a dispatch that binds over 1 GiB or calls a plugin, an overrun "
    "from one of its bindings into another is not seen.",
    Seen.IMPORTS: "The kernels call a plugin, whose accesses are not seen.",
}
_NO_KERNELS = "No instrumented kernel ran, so none was checked."
NO_SANITIZER = (
    "The process gave no proof that the sanitizer was at work in it, so the allocator and the "
    "runtime do not count as checked."
)


class Attachment:
    """One for each child process. Its files go into `workdir`."""

    def __init__(self, plan: ProbePlan, lane: Lane, compiled_folder: Path, workdir: Path) -> None:
        self._planned, self._compiled_folder = plan, compiled_folder
        self._program = plan.kernels == "unknown"  # the user's own executable
        self._raced: set[str | None] = set()
        record = workdir / "probe.record"
        self._record = FlightRecord(record)
        self.clock, self.release = self._record.clock, self._record.release

        self.preload = [*plan.preload, plan.library or locations.library("probe")]
        checks = (
            ["contract"]
            if lane.checks_contract or (plan.sanitizer != "plain" and not self._program)
            else []
        )
        stock_tsan = (plan.kernels, plan.sanitizer) == ("stock", "tsan")
        shimmed = stock_tsan and not plan.own_runtime
        if shimmed:
            self.preload.append(locations.library("probe_tsan"))
        if plan.kernels == "probed" or shimmed:
            checks += ["bounds", "neighbours" if plan.sanitizer == "asan" else "races"]
        if plan.finds_leaks and not self._program:
            checks.append("leaks")
        self._watches = "bounds" in checks

        self.environment = sanitizers.environment(
            plan.sanitizer, leaks=plan.finds_leaks, leaks_at_exit=self._program
        ) | {"IREEHARNESS_PROBE_RECORD": str(record), "IREEHARNESS_PROBE_CHECKS": ",".join(checks)}
        self._proofs = workdir
        if plan.sanitizer != "plain":
            self.environment["IREEHARNESS_PROBE_PROOF"] = str(workdir)
        if plan.sanitizer != "plain" and not self._program:
            declared = plan.sanitizer if plan.own_runtime else "none"
            self.environment["IREEHARNESS_PROBE_DECLARE"] = declared
        if checks and plan.dumps and (schedule := _schedule(compiled_folder)):
            (workdir / "probe.schedule").write_text(schedule)
            self.environment["IREEHARNESS_PROBE_SCHEDULE"] = str(workdir / "probe.schedule")

    @property
    def _plan(self) -> ProbePlan:
        """A program's runtime runs sanitized kernels only if it is sanitized itself."""
        sanitized = self._program and self._planned.sanitizer != "plain"
        if sanitized and Seen.SANITIZED in self._record.seen and self.progress():
            return dataclasses.replace(self._planned, kernels="stock", own_runtime=True)
        return self._planned

    def progress(self) -> int:
        """Rises with each workgroup that starts."""
        return self._record.progress()

    def running(self) -> list[Span] | None:
        """The workgroups in flight. `None` if there may be others that the recorder missed."""
        seen = self._record.seen
        if Seen.ATTACHED not in seen or seen & (Seen.UNKNOWN_ABI | Seen.OUT_OF_ROOM):
            return None
        return [span for span in self._record.spans(most=1) if span.end_ns is None]

    def timeline(self) -> list[Span]:
        """Each worker's last thousand workgroups, in the order that they started."""
        return sorted(self._record.spans(), key=lambda span: span.start_ns)

    def source_of(self, dispatch: str, binding: int | None = None) -> str | None:
        """`file:line`. For a prebuilt module that is the line of the outermost caller."""
        sources = _sources(self._compiled_folder, self._plan.program)
        if line := sources.line_of(dispatch, binding):
            return line
        own = next((k.source for k in self._record.kernels() if k.name == dispatch), None)
        return sources.spell(own) if own and not is_module(self._plan.program) else own

    def findings(self, log: str) -> list[Finding]:
        """Those that are new since this was last asked. `log` is the child's new output."""
        found = [faults.describe(fault) for fault in self._record.new_faults()]
        self._raced |= {f.dispatch for f in found if _is_kernel_race(f)}
        if self._plan.sanitizer != "plain" and "Sanitizer" in log:
            reported = reports.read(log, self._record.kernels(), own_program=self._program)
            # TSan tells again, and only with luck, of the races between kernels that we found.
            found += [
                f for f in reported if not _is_kernel_race(f) or f.dispatch not in self._raced
            ]
        return [self._with_sources(finding) for finding in merge(found)]

    def _with_sources(self, finding: Finding) -> Finding:
        if finding.dispatch is None:
            return finding
        source = self.source_of(finding.dispatch, finding.binding) or finding.source

        def placed(frame: Frame) -> Frame:
            if frame.function == finding.dispatch:
                return frame.replace(source=source)
            other = frame.function == finding.details.get("other_dispatch") and frame.function
            return frame.replace(source=self.source_of(other)) if other else frame

        stacks = tuple(s.replace(frames=tuple(map(placed, s.frames))) for s in finding.stacks)
        details = finding.details.copy()
        sources = _sources(self._compiled_folder, self._plan.program)
        if others := sources.other_lines(finding.dispatch):
            details["same_kernel_at"] = ", ".join(others)
        return finding.replace(source=source, stacks=stacks, details=details)

    @property
    def checked(self) -> list[Checked]:
        """What the child itself has shown of the plan."""
        sanitized = self._saw_sanitizer()
        kernels = self._saw_kernels() and (self._watches or sanitized)
        return [
            part for part in self._plan.checked if (kernels if part == "kernels" else sanitized)
        ]

    @property
    def notes(self) -> list[str]:
        seen = self._record.seen
        notes = [*self._plan.notes, *(note for flag, note in _NOTES.items() if flag in seen)]
        if "kernels" in self._plan.checked and not self._saw_kernels():
            notes.append(_NO_KERNELS)
        if "allocator" in self._plan.checked and not self._saw_sanitizer():
            notes.append(NO_SANITIZER)
        return notes

    def _saw_sanitizer(self) -> bool:
        """native/probe/proof.cc leaves the proof."""
        sanitizer = self._planned.sanitizer
        return sanitizer != "plain" and any(self._proofs.glob(f"{sanitizer}.*"))

    def _saw_kernels(self) -> bool:
        seen = self._record.seen
        ran = Seen.ACCESSES in seen if self._watches else self.progress() > 0
        return ran and not seen & (Seen.UNKNOWN_ABI | Seen.OUT_OF_ROOM)


@functools.lru_cache(maxsize=8)
def _schedule(compiled_folder: Path) -> str | None:
    """Kept, since a lane may start a process for each trial."""
    schedule = barriers.parse(dump.read(compiled_folder))
    return schedule.spell() if schedule else None


@functools.lru_cache(maxsize=8)
def _sources(compiled_folder: Path, program: Path) -> Sources:
    return Sources(dump.read(compiled_folder), program)


def _is_kernel_race(finding: Finding) -> bool:
    return finding.kind == "race" and finding.site == "kernel"
