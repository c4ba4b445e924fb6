"""The worker's loop: takes requests, plays trials, reports results."""

import ctypes
import gc
import os
import pickle
import pkgutil
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ireeharness import _native
from ireeharness.engines.chaos.perturbation import Perturbation
from ireeharness.engines.probe.hooks import Hooks
from ireeharness.engines.worker import protocol
from ireeharness.engines.worker.channel import Channel
from ireeharness.engines.worker.protocol import Finished, Plan, Repeat, RunTrial, TrialEnded
from ireeharness.engines.worker.session import Handle, Session
from ireeharness.workload import ResultOf, SameAs

_STDERR = 2


class _Player:
    def __init__(self, plan: Plan, position: protocol.Position, channel: Channel) -> None:
        self._plan, self._position, self._send = plan, position, channel.send
        self._process = ctypes.CDLL(None)  # has the probe, chaos and holds, if they are loaded
        self._hooks = Hooks(self._process)
        self._session: Session | None = None
        self._flags: tuple[str, ...] = ()
        self._has_context = False
        self._trials = 0
        self._last_use = {
            given.call: index
            for index, call in enumerate(plan.calls)
            for given in call.inputs
            if isinstance(given, ResultOf)
        }

    def serve(self, request: RunTrial | Repeat) -> TrialEnded:
        self._trials = 0
        try:
            if isinstance(request, Repeat):
                return self._repeat(request)
            self._play(request.perturbation, self._send)
        except MemoryError as error:
            return TrialEnded(f"RESOURCE_EXHAUSTED; out of memory: {error}")
        except Exception as error:  # the bindings turn statuses into several built-in types
            return TrialEnded(str(error) or repr(error))
        return TrialEnded()

    def _repeat(self, request: Repeat) -> TrialEnded:
        until = time.monotonic() + request.seconds
        reported = self._reported()
        held: list[Finished] = []
        digest = 0

        def hold(finished: Finished) -> None:
            nonlocal digest
            digest = protocol.digest(finished.results, digest)
            if len(self._plan.calls) > 1:  # a later call may write to the same buffers
                copies = [replace(v, array=v.array.copy()) for v in finished.results]
                finished = replace(finished, results=copies)
            held.append(finished)

        try:
            for seed in request.seeds:
                self._play(self._plan.chaos.at(seed), hold, measure=False)
                if digest != request.digest or self._reported() != reported:
                    return TrialEnded()
                held.clear()
                digest = 0
                self._trials += 1
                self._position.set(self._trials, protocol.BETWEEN)
                if time.monotonic() > until:
                    break
            return TrialEnded(routine=True)
        finally:
            for finished in held:
                self._send(finished)

    def _reported(self) -> int:
        """Rises with each fault that the probe records, and as a sanitizer writes to the log."""
        return os.lseek(_STDERR, 0, os.SEEK_END) + self._hooks.reported()

    def _play(
        self, perturbation: Perturbation, report: Callable[[Finished], None], measure: bool = True
    ) -> None:
        if (flags := perturbation.flags) != self._flags or perturbation.hold:
            self._close_session()
            self._flags = flags
        if perturbation.hold:  # from before the device is opened until after it is closed
            self._process.ireeharness_holds_begin()
        self._hooks.begin_trial(perturbation.seed)
        if recipe := perturbation.recipe:
            self._process.ireeharness_chaos_begin(recipe.spell().encode())
        session = self._fresh_session()
        kept: dict[int, list[Handle]] = {}
        learnt = False
        for index, call in enumerate(self._plan.calls):
            if learnt and call.role == "step":
                continue
            if index and self._plan.separate:
                session = self._fresh_session()
            self._position.set(self._trials, index)
            arguments: list[Handle] = []
            for given in call.inputs:
                if isinstance(given, ResultOf):
                    arguments.append(kept[given.call][given.index])
                elif isinstance(given, SameAs):
                    arguments.append(arguments[given.argument])
                else:
                    arguments.append(session.upload(given))
            self._hooks.begin_call(index)
            began = time.perf_counter()
            try:
                handles = session.call(call, arguments)
            except Exception:
                self._hooks.end_call(False)
                raise
            seconds = time.perf_counter() - began
            self._hooks.end_call(True)
            del arguments  # before the harness makes its copy of the results
            results = [session.download(handle) for handle in handles]
            report(Finished(index, results, seconds, _native.resident_bytes() if measure else 0))
            if call.role == "step" and self._plan.stop_below is not None:
                learnt = results[0].array.item() < self._plan.stop_below
            if self._last_use:
                kept[index] = handles
                kept = {i: h for i, h in kept.items() if self._last_use.get(i, 0) > index}
            del handles, results
        if perturbation.hold:
            del session, kept
            self._close_session()
            self._process.ireeharness_holds_end()
        self._position.set(self._trials, protocol.BETWEEN)
        if recipe:
            self._process.ireeharness_chaos_end()
        self._hooks.end_trial()

    def _fresh_session(self) -> Session:
        if self._session is None:
            self._position.set(self._trials, protocol.OPENING)
            setup = replace(self._plan.setup, flags=(*self._plan.setup.flags, *self._flags))
            self._session = pkgutil.resolve_name(self._plan.session)(setup)
            # Only now that the device is open, or its workers would inherit the policy.
            if self._plan.yields and sys.platform == "linux":
                with suppress(OSError):
                    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        if not (self._has_context and self._plan.stateless):
            self._position.set(self._trials, protocol.LOADING)
            self._session.reset()
            self._has_context = True
        return self._session

    def _close_session(self) -> None:
        self._position.set(self._trials, protocol.CLOSING)
        if self._session:
            self._session.close()
        self._session, self._has_context = None, False

    def close(self) -> None:
        self._close_session()
        gc.collect()
        self._hooks.find_leaks()


def main(descriptor: int, folder: Path) -> None:
    _native.arm(str(folder / "stacks"))
    channel = Channel(socket.socket(fileno=descriptor))
    with (folder / "plan").open("rb") as file:
        plan = pickle.load(file)
    player = _Player(plan, protocol.Position(folder / "position"), channel)
    while (request := channel.receive()) is not None:
        channel.send(player.serve(request))
    player.close()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
