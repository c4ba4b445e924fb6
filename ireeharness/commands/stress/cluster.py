"""A pool of Dask workers. They need ireeharness, but no file system in common with us."""

import os
import pickle
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ireeharness.commands.stress import remote
from ireeharness.commands.stress.campaign import pinned
from ireeharness.commands.stress.pool import Batch, Pool
from ireeharness.commands.stress.remote import Artifact, Job
from ireeharness.compiler.tools import own_compiler
from ireeharness.errors import CannotTest, HarnessError, UsageError
from ireeharness.host import cache
from ireeharness.host.stamps import Stamps
from ireeharness.progress import activity
from ireeharness.reference.choice import reference_for
from ireeharness.results import Lane, Limits
from ireeharness.trials.tally import Tally
from ireeharness.workload import Workload

_CONNECT_SECONDS = 10
# Long enough for a worker to be restarted, or for the first to come up beside its scheduler.
_WORKERLESS_SECONDS = 60
# Batches that are nearly done are worth this wait at the end.
_GRACE_SECONDS = 2

# A worker's event loop stands still while it writes a piece.
_PIECE_BYTES = 16 << 20

# One batch runs and the next waits, so that no worker idles for a round trip.
_BATCHES_PER_THREAD = 2

# Dask itself retries a lost batch on other workers first. More than this, for each batch under way
# and with none finishing in between, is no accident.
_MOST_LOSSES = 5

_INSTALL = "Install the same ireeharness[cluster] for the scheduler and every worker."


class _DaskPool:
    def __init__(self, client: Any, job: Job, paths: dict[Artifact, Path]) -> None:
        self._client, self._job, self._paths = client, job, paths
        self._executor = client.get_executor(pure=False)
        self._served: set[str] = set()
        self._had_workers = time.monotonic()
        self._losses = 0

    def room(self) -> int:
        with _while_connected():
            threads: dict[str, int] = self._client.nthreads()
            if not self._served >= threads.keys():
                self._send_artifacts()
                self._served = set(threads)
        if threads:
            self._had_workers = time.monotonic()
        elif time.monotonic() - self._had_workers > _WORKERLESS_SECONDS:
            raise CannotTest("The cluster has no workers", "Start some with `dask worker ADDRESS`.")
        return sum(threads.values()) * _BATCHES_PER_THREAD

    def submit(self, batch: Batch) -> Future[Tally]:
        with _while_connected():
            future: Future[Tally] = self._executor.submit(remote.run, self._job, batch)
        return future

    def result(self, future: Future[Tally]) -> Tally:
        from distributed import KilledWorker

        try:
            tally = future.result()
        except (remote.NotSent, KilledWorker, CancelledError, OSError) as error:
            self._losses += 1
            if self._losses > _MOST_LOSSES * _BATCHES_PER_THREAD * max(1, len(self._served)):
                cause = f"The cluster keeps losing batches: {error!r}"
                raise CannotTest(cause, "See its workers' logs.") from error
            self._served.clear()
            return Tally()
        except (ImportError, RuntimeError) as error:  # as Dask reports a task it cannot unpickle
            raise CannotTest(f"The cluster cannot run our tasks: {error}", _INSTALL) from error
        self._losses = 0
        return tally

    def stop(self, futures: list[Future[Tally]]) -> list[Tally]:
        done = wait(futures, _GRACE_SECONDS).done
        return [f.result() for f in done if not f.cancelled() and not f.exception()]

    def close(self) -> None:
        with suppress(HarnessError), _while_connected():
            self._executor.shutdown(wait=False)
            self._client.run(remote.leave, self._job.id, on_error="ignore")

    def _send_artifacts(self) -> None:
        machines = {}
        for worker, answer in self._client.run(remote.survey, self._job, on_error="return").items():
            if isinstance(answer, OSError):  # it has just died
                continue
            if isinstance(answer, HarnessError):
                raise answer
            if isinstance(answer, BaseException) or answer[0] != remote.version():
                has = repr(answer) if isinstance(answer, BaseException) else f"version {answer[0]}"
                raise CannotTest(f"{worker} lacks ireeharness {remote.version()}: {has}", _INSTALL)
            machines[answer[1]] = worker, answer[2]
        for worker, lacking in machines.values():
            with suppress(OSError):  # its machine's other workers will ask again
                for artifact in lacking:
                    self._send(worker, artifact)

    def _send(self, worker: str, artifact: Artifact) -> None:
        upload = uuid.uuid4().hex
        with (
            activity(f"Sending {artifact.name} to {worker}"),
            self._paths[artifact].open("rb") as file,
        ):
            while True:
                data = file.read(_PIECE_BYTES)
                self._client.run(remote.receive, upload, artifact, data, workers=[worker])
                if not data:
                    return


@contextmanager
def _while_connected() -> Iterator[None]:
    try:
        yield
    except (OSError, CancelledError, RuntimeError, AttributeError) as error:  # of a closed client
        cause = f"The connection to the cluster was lost: {error}"
        raise CannotTest(cause, "Check its scheduler, and continue with --resume.") from error


@contextmanager
def connect(
    address: str, workload: Workload, lane: Lane, limits: Limits, fresh: bool
) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError as error:
        advice = "Run `python -m pip install 'ireeharness[cluster]'`."
        raise CannotTest("--cluster needs Dask", advice) from error
    if not address.strip():  # for which Dask would start a cluster of its own
        raise UsageError("--cluster needs an address", "Write it like tcp://HOST:8786.")
    try:
        with activity(f"Connecting to {address}"):
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        cause = f"{address!r} is not a scheduler's address: {error}"
        raise UsageError(cause, "Write it like tcp://HOST:8786.") from error
    except (OSError, TypeError) as error:
        cause = f"Cannot connect to {address}: {error}"
        raise CannotTest(cause, "Start `dask scheduler` there, or check the address.") from error
    with client, cache.scratch() as folder:
        # The workload's own may need the user's Python files or model.
        reference = workload.reference and reference_for(workload.program)
        sent = replace(workload, narrate=None, reference=reference, save=None, stamps=Stamps())
        (described := folder / "workload.pickle").write_bytes(pickle.dumps(sent))
        own = [*workload.programs, *(path for _, path in workload.parameters)]
        artifacts = {
            path: Artifact(cache.digest(path), path.name, os.access(path, os.X_OK))
            for path in (described, *own)
        }
        job = Job(
            uuid.uuid4().hex,
            artifacts[described],
            {str(path): artifacts[path] for path in own},
            pinned(lane),
            limits.replace(deadline=None),  # our clock is not theirs
            fresh,
            lane.compiler and own_compiler(lane.compiler).identity,
        )
        pool = _DaskPool(client, job, {artifact: path for path, artifact in artifacts.items()})
        try:
            yield pool
        finally:
            pool.close()
