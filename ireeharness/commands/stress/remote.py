"""What runs on a Dask worker. It caches what it is sent, and compiles on its own machine."""

import importlib.metadata
import pickle
import threading
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ireeharness.commands.stress.pool import Batch, TrialLoops
from ireeharness.compiler.tools import own_compiler
from ireeharness.engines.select import prepare
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache
from ireeharness.results import Lane, Limits
from ireeharness.trials.tally import Tally
from ireeharness.workload import Workload

_KIND = "artifact"

# A harness that was killed never says goodbye. Its runners are ended after this long unused.
_IDLE_SECONDS = 60.0


class Artifact(NamedTuple):
    digest: str
    name: str
    executable: bool

    @property
    def key(self) -> str:
        return cache.key(*self)

    def find(self) -> Path | None:
        folder = cache.lookup(_KIND, self.key)
        return folder and folder / self.name


class Job(NamedTuple):
    """All that a task carries. The rest is in the artifacts."""

    id: str
    """Of this sitting: runners are not shared with another, whose votes they would carry over."""
    workload: Artifact
    files: dict[str, Artifact]
    """By their paths on the harness's machine."""
    lane: Lane
    limits: Limits
    fresh: bool
    compiler: str | None = None
    """The identity of the lane's own compiler, which every machine must have at the same path."""

    @property
    def artifacts(self) -> list[Artifact]:
        return list(dict.fromkeys([self.workload, *self.files.values()]))


class NotSent(Exception):
    """This machine joined late, and lacks an artifact."""


@dataclass
class _Guest:
    loops: TrialLoops
    busy: int = 0
    timer: threading.Timer | None = None


_lock = threading.Lock()
_guests: dict[str, _Guest] = {}
_uploads: dict[str, tuple[ExitStack, Path]] = {}


def version() -> str:
    try:
        return importlib.metadata.version("ireeharness")
    except importlib.metadata.PackageNotFoundError:
        return "from a checkout"


def survey(job: Job) -> tuple[str, str, list[Artifact]]:
    """Our version, a name that the workers which share this cache share, and what they lack."""
    _require_compiler(job)
    machine = cache.remember("machine", "id", "This machine's name", lambda: uuid.uuid4().hex)
    return version(), machine, [artifact for artifact in job.artifacts if not artifact.find()]


def _require_compiler(job: Job) -> None:
    with suppress(UsageError):
        if not job.lane.compiler or own_compiler(job.lane.compiler).identity == job.compiler:
            return
    raise CannotTest(
        f"A worker of the cluster lacks {job.lane.compiler}, or has another build there",
        "Put the same compiler at that path on every machine.",
    )


def receive(upload: str, artifact: Artifact, data: bytes) -> None:
    """Takes the next piece of a file. An empty one ends it."""
    if upload not in _uploads:
        cleanup = ExitStack()
        _uploads[upload] = cleanup, cleanup.enter_context(cache.scratch()) / "upload"
    cleanup, partial = _uploads[upload]
    with partial.open("ab") as file:
        file.write(data)
    if data:
        return
    del _uploads[upload]

    def publish(folder: Path) -> None:
        partial.chmod(0o755 if artifact.executable else 0o644)
        partial.rename(folder / artifact.name)

    with cleanup:
        if cache.digest(partial) != artifact.digest:
            raise CannotTest(f"{artifact.name} changed while it was being sent", "Try again.")
        cache.fetch(_KIND, artifact.key, artifact.name, publish)


def run(job: Job, batch: Batch) -> Tally:
    with _lock:
        if job.id not in _guests:
            _require_compiler(job)
            _guests[job.id] = _Guest(
                TrialLoops(prepare(_load(job), job.lane, job.limits), job.fresh)
            )
        guest = _guests[job.id]
        guest.busy += 1
    try:
        return _with_users_paths(guest.loops.run(batch), job)
    finally:
        with _lock:
            guest.busy -= 1
            if guest.timer:
                guest.timer.cancel()
            guest.timer = threading.Timer(_IDLE_SECONDS, _dismiss, [job.id])
            guest.timer.daemon = True
            guest.timer.start()


def leave(job_id: str) -> None:
    """Dask calls this on its event loop, which must not wait for a compilation."""
    threading.Thread(target=_dismiss, args=[job_id], daemon=True).start()


def _dismiss(job_id: str) -> None:
    with _lock:
        if (guest := _guests.get(job_id)) and not guest.busy:
            _guests.pop(job_id).loops.close()


def _load(job: Job) -> Workload:
    def here(artifact: Artifact) -> Path:
        if path := artifact.find():
            return path
        raise NotSent(artifact.name)

    workload: Workload = pickle.loads(here(job.workload).read_bytes())
    return replace(
        workload,
        program=here(job.files[str(workload.program)]),
        companions=tuple(here(job.files[str(path)]) for path in workload.companions),
        parameters=tuple((s, here(job.files[str(path)])) for s, path in workload.parameters),
    )


def _with_users_paths(tally: Tally, job: Job) -> Tally:
    for path, artifact in job.files.items():
        here = str(artifact.find())
        tally = tally.replace(faults=tuple(f.with_source_paths(here, path) for f in tally.faults))
    return tally
