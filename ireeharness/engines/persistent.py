"""The `wheel` and `embedded` engines: trials in a long-lived worker, restarted after a fault."""

import math
import re
import select
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ireeharness.engines import errors, stock
from ireeharness.engines.base import OnCall, Runner, Trial
from ireeharness.engines.monitor import Monitor
from ireeharness.engines.setting import Setting
from ireeharness.engines.worker import protocol
from ireeharness.engines.worker.channel import Channel
from ireeharness.engines.worker.protocol import Finished, Plan, Repeat, RunTrial, TrialEnded
from ireeharness.engines.worker.session import Setup
from ireeharness.errors import CannotTest
from ireeharness.host import cache
from ireeharness.host.child import POLL_SECONDS, Stop
from ireeharness.host.python import module_command
from ireeharness.results import Lane
from ireeharness.results.finding import LOAD, OPENING, START_UP, TEARDOWN
from ireeharness.workload import extents
from ireeharness.workload.spec import Workload, is_module

_PLACES = {
    protocol.STARTING: START_UP,
    protocol.OPENING: OPENING,
    protocol.LOADING: LOAD,
    protocol.CLOSING: TEARDOWN,
}

# NumPy's BLAS would start a thread for each core, which only clutter the stacks.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}

# So many messages of that size fit into a socket. Progress still looks smooth after such a nap.
_MOST_QUEUED, _SMALL_MESSAGE, _LONGEST_NAP = 64, 1024, 0.05


def not_utf8(workload: Workload) -> Path | None:
    """A path that the worker's bindings could not be given, if it needs one."""
    modules = filter(is_module, workload.programs)
    paths = (cache.root(), *modules, *(path for _, path in workload.parameters))
    return next((path for path in paths if re.search("[\ud800-\udfff]", str(path))), None)


def _yields(lane: Lane) -> bool:
    """IREE's caller spins until the worker that woke it has finished doing so. If it has taken
    that worker's core, that lasts a whole time slice. It is spared this only where the checks
    need no luck: elsewhere, the schedule is what is being tested.
    """
    return lane.sanitizer != "plain" and not (lane.runtime or lane.checks_contract)


class WorkerRunner(Runner):
    def __init__(
        self,
        setting: Setting,
        session: str,
        runtime: Path,
        env: Mapping[str, str] | None = None,
        preload: Sequence[Path] = (),
    ) -> None:
        """`session` is the `module:class` that the worker drives `runtime` through."""
        super().__init__(setting)
        if path := not_utf8(setting.workload):
            raise CannotTest(
                f"The {setting.engine.name} engine cannot open {path}, as that is not UTF-8",
                "Rename it, or give --engine tool.",
            )
        setup = Setup(
            setting.lane.hal_driver,
            tuple(stock.run_flags(setting.workload, setting.lane)),
            tuple(map(str, setting.modules)),
            tuple((scope, str(path)) for scope, path in setting.workload.parameters),
            str(runtime),
        )
        stop_below, stateless = setting.workload.stop_below, setting.is_stateless
        separate = setting.workload.separate
        self._plan = Plan(
            session,
            setup,
            setting.calls,
            stop_below,
            stateless,
            self.chaos,
            separate,
            _yields(setting.lane),
        )
        self._flags: tuple[str, ...] = ()
        self._env, self._preload = {**_ENVIRONMENT, **(env or {})}, preload
        self._monitor: Monitor | None = None
        self._requests = 0

    def repeat(self, seeds: range, like: Trial, seconds: float) -> tuple[int, Trial | None]:
        trial, seeds = Trial(self.chaos.at(seeds.start)), self.chaos.on_one_device(seeds)
        routine = self._exchange(Repeat(seeds, like.digest, seconds), trial, lambda *_: None)
        done = self._position.get()[0]
        if routine and not trial.findings:
            return done, None
        done -= routine  # a report that came late, or from outside the probe
        done = min(done, len(seeds) - 1)
        trial.perturbation = self.chaos.at(seeds[done])
        return done, self._labelled(trial)

    def close(self) -> None:
        if self._monitor:
            self._channel.socket.close()
            self._monitor.close()
            self._monitor = None

    def _run(self, trial: Trial, last: bool, on_call: OnCall) -> None:
        hold = trial.perturbation.hold  # its sites go by the monitor's table
        request = RunTrial(trial.perturbation._replace(hold=hold and hold._replace(sites=())))
        self._exchange(request, trial, on_call)
        if last and self._monitor:
            trial.take_timeline()
            self._exchange(None, trial, on_call)

    def _start(self) -> Monitor:
        monitor = self._monitor = Monitor(self)
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        self._position = protocol.Position(monitor.folder / "position", create=True)
        # Through a file: inputs may be large, and nothing would watch the child during a send.
        with (monitor.folder / "plan").open("wb") as file:
            extents.dump(self._plan, file)
        with theirs:
            argv = [*module_command("ireeharness.engines.worker.main"), str(theirs.fileno())]
            monitor.start([*argv, monitor.folder], self._env, self._preload, [theirs.fileno()])
        return monitor

    def _exchange(self, request: RunTrial | Repeat | None, trial: Trial, on_call: OnCall) -> bool:
        """Sends a request, `None` to quit, and follows it to its end. True if that was routine."""
        previous, self._flags = self._flags, trial.perturbation.flags
        if self._flags != previous and self.setting.engine.reads_flags_once:
            self.close()
        try:
            monitor = self._monitor or self._start()
            self._requests += 1
            if request:
                monitor.ask(trial.perturbation)
            self._position.set(0, min(self._position.get()[1], protocol.BETWEEN))
            with suppress(OSError):  # it has died, as reading will show
                self._channel.send(request)
            known = len(trial.findings)
            ended = self._follow(monitor, trial, on_call)
            if isinstance(ended, TrialEnded):
                self._ended(monitor, trial, ended)
            else:
                self._died(monitor, trial, ended)
            trial.findings[known:] = [self._placed(f, self._place) for f in trial.findings[known:]]
        except BaseException:
            self.close()
            raise
        # After a lost or a doubled workgroup, nothing that counts workgroups can be trusted. And a
        # sanitizer tells of each fault only once in a process, so later trials would seem clean.
        spent = any(finding.details.keys() & {"contract", "tool"} for finding in trial.findings)
        if not isinstance(ended, TrialEnded) or ended.status or spent:
            self.close()
        return isinstance(ended, TrialEnded) and ended.routine

    def _follow(self, monitor: Monitor, trial: Trial, on_call: OnCall) -> TrialEnded | Stop | None:
        """`None` if the worker ended by itself."""
        sampled, connected = time.monotonic(), True
        incoming = select.poll()
        incoming.register(self._channel.socket, select.POLLIN)
        while True:
            interval = min(monitor.interval, (self.setting.limits.timeout or math.inf) / 10)
            if connected and incoming.poll(interval * 1000):
                try:
                    message: Finished | TrialEnded = self._channel.receive()
                except (EOFError, OSError):
                    connected = False
                    continue
                if isinstance(message, TrialEnded):
                    return message
                trial.results[message.call] = message.results
                trial.seconds[message.call] = message.seconds
                trial.resident_bytes[message.call] = message.resident_bytes
                on_call(message.call, trial)
                if (nap := self._nap_after(message)) and not incoming.poll(0):
                    time.sleep(min(nap, interval))
                if time.monotonic() - sampled < interval:
                    continue
            exited = monitor.child.wait(0 if connected else POLL_SECONDS) is not None
            if exited and not (connected and incoming.poll(0)):
                return None
            sampled, position = time.monotonic(), self._position.get()
            # Starting Python and loading are not what the user's --timeout is about.
            timed, loading = position[1] >= 0, position[1] <= protocol.LOADING
            if stop := monitor.check((self._requests, position), timed, loading):
                return stop

    def _nap_after(self, finished: Finished) -> float:
        """Lets the results of quick calls queue up. Waking for each takes a core from a worker."""
        ahead = min((len(self.setting.calls) - 1 - finished.call) // 2, _MOST_QUEUED)
        is_quick = finished.seconds < POLL_SECONDS and self._channel.last_size < _SMALL_MESSAGE
        return min(ahead * finished.seconds, _LONGEST_NAP) if is_quick and ahead > 1 else 0.0

    def _ended(self, monitor: Monitor, trial: Trial, ended: TrialEnded) -> None:
        output = monitor.child.new_output()
        monitor.child.note_high_water()
        monitor.collect(trial, output)
        if ended.status:
            monitor.add_status(trial, ended.status, self._place, f"{output}{ended.status}\n")

    def _died(self, monitor: Monitor, trial: Trial, stopped: Stop | None) -> None:
        place, ended = self._place, monitor.finish(trial, stopped)
        if place == START_UP and not trial.skipped and stopped != "memory":
            monitor.require_own_fault(ended.output)
            raise CannotTest(f"The worker did not start:\n{ended.output.strip()[-2000:]}")
        if not (trial.findings or trial.skipped or (place == TEARDOWN and not ended.returncode)):
            monitor.add_exit(trial, ended, place)

    @property
    def _place(self) -> errors.Place:
        place = self._position.get()[1]
        return place if place >= 0 else _PLACES.get(place)
