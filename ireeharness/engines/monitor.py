"""Watches one child of an engine, and explains how it ended."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ireeharness.apple import spawned
from ireeharness.diagnostics import dump, ending
from ireeharness.diagnostics.frames import significant
from ireeharness.engines import errors
from ireeharness.engines.base import Runner, Trial
from ireeharness.engines.chaos.perturbation import Perturbation
from ireeharness.engines.holds.table import Table
from ireeharness.engines.preloading import Preloading
from ireeharness.engines.probe import reports
from ireeharness.engines.probe.attach import NO_SANITIZER, Attachment
from ireeharness.errors import HarnessError
from ireeharness.host import cache, sentinel, trouble
from ireeharness.host.child import POLL_SECONDS, Argv, Child, Ended, Stop
from ireeharness.results import Checked, Finding, Sanitizer, Span
from ireeharness.results.report import HoldSpan
from ireeharness.toolchain import detect, sanitizers

_WORKER_THREAD = "iree-worker"

# In bytes a second: what many cores can touch, in huge pages.
_FASTEST_GROWTH = 40e9
_LONGEST_INTERVAL = 0.2


class Monitor:
    """Owns a scratch folder from the start, and a child from `start` on."""

    def __init__(self, runner: Runner, calls_at_once: int = 1) -> None:
        self._runner, self._setting = runner, runner.setting
        self._cleanup = contextlib.ExitStack()
        self.folder = self._cleanup.enter_context(cache.scratch())
        self._stacks = self.folder / "stacks"
        self._watchdog = self._setting.watchdog(calls_at_once)
        self._logs: dict[str, str] = {}
        self._holds = Table(self.folder / "holds") if runner.for_holds else None
        if self._holds:
            self._cleanup.callback(self._holds.close)
        self._held_earlier = 0.0
        self._ended: Ended | None = None
        self._dump: dump.Dump | None = None
        self._helped: Sanitizer = "plain"

    def ask(self, perturbation: Perturbation) -> None:
        """Before each trial."""
        if self._holds:
            self._holds.ask(perturbation.hold, perturbation.seed)
            self._held_earlier = self._holds.held_seconds()

    def start(
        self,
        argv: Argv,
        env: Mapping[str, str] | None = None,
        preload: Sequence[Path] = (),
        pass_fds: Sequence[int] = (),
    ) -> None:
        setting = self._setting
        trouble.require_room(self.folder)  # or a sanitizer's report could be lost
        compiled = setting.compiled.folder if setting.compiled else self.folder
        self._probe = setting.probe and Attachment(
            setting.probe, setting.lane, compiled, self.folder
        )
        environment = {**setting.environment, **(env or {})}
        if self._probe:
            self._cleanup.callback(self._probe.release)
            environment |= self._probe.environment
            preload = list(dict.fromkeys([*preload, *self._probe.preload]))
        launcher, memory = setting.lane.launcher, setting.limits.memory
        self._preloading = Preloading(self._runner, argv[0], preload, self._stacks)
        environment |= self._preloading.environment
        if self._holds:
            environment |= self._holds.environment
        if self._asks_for_help:
            environment |= sanitizers.asking_for_help(setting.lane.sanitizer, environment)
        child = (
            spawned.Spawned(launcher, argv, env=environment, memory_limit=memory)
            if spawned.is_simulator(launcher)
            else Child([*launcher, *argv], env=environment, pass_fds=pass_fds, memory_limit=memory)
        )
        self.child = self._cleanup.enter_context(child)
        self._watchdog.is_asleep, self._watchdog.wanted_cores = child.is_asleep, child.wanted_cores

    @property
    def _asks_for_help(self) -> bool:
        """Whether only the sanitizer's own words can prove that it is at work."""
        setting = self._setting
        return setting.lane.sanitizer != "plain" and not setting.probe and bool(setting.compiled)

    def close(self) -> None:
        self._cleanup.close()

    def check(
        self, position: object = 0, timed: bool = True, loading: bool | None = None
    ) -> Stop | None:
        """Takes one sample. `position` must change with each call; `timed`: --timeout applies.

        Unless `loading` says otherwise, the child may be loading code until it shows progress.
        """
        memory, cpu = self.child.usage()
        if memory > self.child.memory_limit:
            return "memory"
        progress = self._probe.progress() if self._probe else 0
        held = self._holds.held_seconds() if self._holds else 0.0
        loading = not (position or progress) if loading is None else loading
        return self._watchdog.check(cpu, position, progress, timed, held, loading)

    @property
    def interval(self) -> float:
        """How long the next sample can wait. Each one takes a core from a worker for a moment."""
        headroom = self.child.memory_limit - self.child.peak_memory
        longest = min(_LONGEST_INTERVAL, self._watchdog.idle_seconds / 4)
        return min(longest, max(POLL_SECONDS, headroom / _FASTEST_GROWTH))

    def collect(self, trial: Trial, output: str) -> None:
        """Adds what the probe and the sanitizers have reported, given the child's new output."""
        self._read_holds(trial)
        if self._probe:
            found = self._probe.findings(output)
            checked, notes = self._probe.checked, self._probe.notes
        else:
            found = reports.read(output, (), own_program=True)
            checked = self._checked_without_probe()
            notes = [NO_SANITIZER] if self._asks_for_help and not checked else []
        notes += self._preloading.notes
        self._runner.checked, self._runner.notes = checked, [*self._setting.notes, *notes]
        self.add(trial, found, output)
        trial.peak_memory = max(self.child.peak_memory, 0, *trial.resident_bytes.values())

    def _checked_without_probe(self) -> list[Checked]:
        sanitizer = self._setting.lane.sanitizer
        if not self._asks_for_help or self._helped != sanitizer:
            return []
        kernels = any(detect.flavour_of(module) == sanitizer for module in self._setting.modules)
        return ["kernels", "allocator", "runtime"] if kernels else ["allocator", "runtime"]

    def _read_holds(self, trial: Trial) -> None:
        """Once for each trial."""
        if self._holds and not trial.visits.seen:
            trial.visits = self._holds.read()
            trial.held_seconds = self._holds.held_seconds() - self._held_earlier

    def add(self, trial: Trial, findings: Sequence[Finding], output: str) -> None:
        """Adds findings to the trial, with their source lines, the log and the timeline."""
        findings = list(map(self._with_size, findings))
        if not all(map(_is_beyond_the_machine, findings)):
            self.require_own_fault(output)
        for finding in findings:
            if output.strip() and finding.signature not in self._logs:
                self._logs[finding.signature] = str(cache.store("log", "run.log", output.encode()))
            source = finding.source
            if self._probe and finding.dispatch and not source:
                source = self._probe.source_of(finding.dispatch)
            log = finding.log or self._logs.get(finding.signature)
            trial.findings.append(finding.replace(source=source, log=log))
        trial.take_timeline = lambda: self._add_timeline(trial)
        if findings:
            trial.take_timeline()

    def require_own_fault(self, output: str) -> None:
        """Raises `MachineTrouble` if that is why the child failed."""
        self._setting.stamps.require_unchanged()
        who, requested = self._runner.who, dump.largest_request(self._stacks)
        ending.require_own_fault(
            self.child, who, output, self.folder, self._ended, self._dump, requested
        )

    def _with_size(self, finding: Finding) -> Finding:
        """An allocation that failed says how large it was only to the sentinel."""
        limit = self.child.memory_limit
        if finding.kind == "memory-limit" and "needed" not in finding.details:
            needed = dump.largest_request(self._stacks)
            return ending.too_large("The module", needed, limit) if needed > limit else finding
        return finding

    def _add_timeline(self, trial: Trial) -> None:
        """Unless the trial has one, from the time of its fault."""
        if self._probe and not trial.timeline:
            trial.timeline, clock = self._probe.timeline(), self._probe.clock()
            trial.holds = [
                HoldSpan(
                    thread=event.thread,
                    site=event.site.name,
                    start_ns=clock(event.start),
                    end_ns=event.end and clock(event.end),
                )
                for event in trial.visits.events
            ]

    def finish(self, trial: Trial, stopped: Stop | None) -> Ended:
        """Ends the child. A crash, a hang or a memory overrun becomes a finding of the trial."""
        if stopped in ending.HANGS:
            self._read_holds(trial)  # first, as the dump wakes threads, which are then held again
            sentinel.request_dump(self.child, self._stacks)
        ended, stacks = self._end(stopped)
        who = self._runner.who
        self._ended, self._dump = ended, stacks
        self.collect(trial, ended.output)
        trial.output = ended.output
        running = self._probe.running() if self._probe else None
        if stopped in ending.UNFINISHED:
            trial.skipped = ending.UNFINISHED[stopped]
        elif stopped == "memory":
            needed = max(ended.peak_memory, ended.reserved_memory)
            self.add(trial, [ending.too_large(who, needed, ended.memory_limit)], ended.output)
        elif stopped:
            dispatch = running[0].dispatch if running else None
            finding = ending.hang(ended, stacks, who, self._watchdog, dispatch)
            self.add(trial, [_with_recorder(finding, running, running or [])], ended.output)
            self._setting.pace.hangs.add(stopped)
        elif ended.returncode < 0 or (stacks and ended.returncode):
            self._add_crash(trial, ended, stacks, running)
        return ended

    def _end(self, stopped: Stop | None) -> tuple[Ended, dump.Dump | None]:
        child = self.child
        if not isinstance(child, spawned.Spawned):
            ended, stacks = child.finish(stopped), dump.read(self._stacks)
        else:
            # The system's report takes many seconds. Beside the sentinel's, one is enough to keep.
            stacks, first_crash = dump.read(self._stacks), not (stopped or self._runner.has_crashed)
            child.wants_report = stacks is None or first_crash
            ended = child.finish(stopped)
            stacks = stacks or child.dump
        if self._asks_for_help:
            output, self._helped = sanitizers.without_help(ended.output)
            ended = replace(ended, output=output)
        return ended, stacks

    def add_exit(self, trial: Trial, ended: Ended, place: errors.Place) -> None:
        """For a child that gave up by itself: with IREE's status, or else without a word."""
        if errors.has_status(ended.output):
            self.add_status(trial, ended.output, place, ended.output)
        else:
            self.add(trial, [ending.crash(ended, None, self._runner.who)], ended.output)

    def add_status(self, trial: Trial, status: str, place: errors.Place, output: str) -> None:
        """Raises if it is not IREE's fault."""
        try:
            finding = errors.to_finding(status, place, self._setting)
        except HarnessError:
            self.require_own_fault(output)
            raise
        self.add(trial, [finding], output)

    def _add_crash(
        self, trial: Trial, ended: Ended, stacks: dump.Dump | None, running: list[Span] | None
    ) -> None:
        self._runner.has_crashed = True
        thread = stacks.stacks[0].title if stacks and stacks.stacks else None
        own = [span for span in running or () if span.worker == thread]
        finding = ending.crash(ended, stacks, self._runner.who, own[0].dispatch if own else None)
        if finding.signal == "SIGABRT" and trial.findings:
            return  # a sanitizer's way to stop after its report
        # The wheel's runtime has no names, but a worker that runs no kernel runs the scheduler.
        frames = significant(finding.stacks[0].frames) if finding.stacks else ()
        named = any((frame.function or "").startswith("iree_") for frame in frames)
        on_idle_worker = (
            running is not None and not own and (thread or "").startswith(_WORKER_THREAD)
        )
        if on_idle_worker and not named and finding.site != "kernel":
            finding = finding.replace(site="scheduler")
        # A sanitizer reports the same signal after us, with less to say.
        trial.findings = [f for f in trial.findings if f.kind not in ("crash", "stack-overflow")]
        self.add(trial, [_with_recorder(finding, running, own)], ended.output)


def _is_beyond_the_machine(finding: Finding) -> bool:
    """Whether it is of more memory than the child may have, which no ulimit or disk explains."""
    needed, limit = finding.details.get("needed", 0), finding.details.get("limit", 0)
    return finding.kind == "memory-limit" and needed > limit


def _with_recorder(finding: Finding, running: list[Span] | None, there: list[Span]) -> Finding:
    """Says what the flight recorder saw: the workgroups in flight, and those at the fault."""
    if running is None:
        return finding
    if not there:
        remark = "that thread was running no kernel" if running else "no kernel was running"
        finding = finding.replace(message=f"{finding.message}; {remark}")
    return finding.replace(
        workgroups=tuple(span.workgroup for span in there),
        details={**finding.details, "kernel_running": int(bool(running))},
    )
