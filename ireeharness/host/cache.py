"""A content-addressed cache of folders, safe against concurrent runs and sudden death.

An entry is built in a staging folder under its own lock, and renamed into place when complete, so
a folder at `root/kind/key` is always whole. The locks are the kernel's, and die with their owner.
"""

import hashlib
import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import filelock
import msgspec
import platformdirs

from ireeharness.errors import CannotTest
from ireeharness.host import stopping
from ireeharness.progress import activity

Answer = TypeVar("Answer")

_LAYOUT = "v1"
_MANIFEST = ".entry.json"
_STAGING = ".staging"


class _Manifest(msgspec.Struct):
    label: str
    sizes: dict[str, int]
    """Of the files at the entry's top level, to notice one that was deleted or cut short."""


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    label: str
    size: int
    last_used: float


def root() -> Path:
    base = os.environ.get("IREEHARNESS_CACHE") or platformdirs.user_cache_dir("ireeharness")
    return Path(base).expanduser().absolute() / _LAYOUT


def key(*parts: object) -> str:
    """A name for JSON-like parts. A `Path` stands for its file's contents."""
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=_contents)).hexdigest()[:32]


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _contents(part: object) -> str:
    if isinstance(part, Path):
        return digest(part)
    raise TypeError(f"a cache key cannot hold a {type(part).__name__}")


def lookup(kind: str, name: str) -> Path | None:
    """The entry's folder, if it is there and whole."""
    path = root() / kind / name
    try:
        manifest = _manifest(path)
        if any((path / file).stat().st_size != size for file, size in manifest.sizes.items()):
            return None
    except (OSError, msgspec.DecodeError):
        return None
    with suppress(OSError):
        (path / _MANIFEST).touch()
    return path


def fetch(kind: str, name: str, label: str, build: Callable[[Path], None]) -> Path:
    """The entry's folder, first calling `build` on an empty folder if there is none.

    `build` must not record its folder's path, which changes when the entry is published.
    """
    if path := lookup(kind, name):
        return path
    path = _kind_folder(kind) / name
    with activity(label), _when_free(_lock(path)):
        if lookup(kind, name):
            return path
        staging = path.with_name(name + _STAGING)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            build(staging)
            sizes = {f.name: f.stat().st_size for f in staging.iterdir() if f.is_file()}
            (staging / _MANIFEST).write_bytes(msgspec.json.encode(_Manifest(label, sizes)))
            shutil.rmtree(path, ignore_errors=True)
            staging.rename(path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return path


def store(kind: str, file_name: str, data: bytes) -> Path:
    """A file with this name and these contents."""

    def write(folder: Path) -> None:
        (folder / file_name).write_bytes(data)

    name = key(file_name, hashlib.sha256(data).hexdigest())
    return fetch(kind, name, file_name, write) / file_name


def remember(kind: str, name: str, label: str, compute: Callable[[], Answer]) -> Answer:
    """The result of `compute`, which is called only if the cache does not have it."""

    def write(folder: Path) -> None:
        (folder / "answer").write_bytes(pickle.dumps(compute(), pickle.HIGHEST_PROTOCOL))

    return cast(Answer, pickle.loads((fetch(kind, name, label, write) / "answer").read_bytes()))


@contextmanager
def scratch() -> Iterator[Path]:
    """A private folder on the cache's disk. If its owner is killed, `prune` removes it."""
    path = Path(tempfile.mkdtemp(suffix=_STAGING, dir=_kind_folder("scratch")))
    with _lock(path):
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
            _lock_file(path).unlink(missing_ok=True)


def entries() -> list[Entry]:
    found = []
    for file in root().glob(f"*/*/{_MANIFEST}"):
        path = file.parent
        with suppress(OSError, msgspec.DecodeError):  # pruned or replaced meanwhile
            if path.suffix != _STAGING:
                label, used = _manifest(path).label, file.stat().st_mtime
                found.append(Entry(path.parent.name, path, label, _size(path), used))
    return sorted(found, key=lambda entry: -entry.last_used)


def prune(older_than: float | None = None, max_size: int | None = None) -> list[Entry]:
    """Removes the leftovers of killed runs, then entries by age, then the least recently used."""
    for staging in root().glob(f"*/*{_STAGING}"):
        _remove_if_idle(staging)
    removed, kept = [], 0
    for entry in entries():
        stale = older_than is not None and time.time() - entry.last_used >= older_than
        over = max_size is not None and kept + entry.size > max_size
        if (stale or over) and _remove_if_idle(entry.path):
            removed.append(entry)
        else:
            kept += entry.size
    return removed


def _remove_if_idle(path: Path) -> bool:
    try:
        with _lock(path).acquire(blocking=False):
            (path / _MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(path, ignore_errors=True)
    except filelock.Timeout:
        return False
    return True


def _kind_folder(kind: str) -> Path:
    folder = root() / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotTest(
            f"Cannot write to the cache at {root()}: {error.strerror}",
            "Set IREEHARNESS_CACHE to a folder that you can write to.",
        ) from error
    return folder


def _lock_file(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(_STAGING) + ".lock")


def _lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(_lock_file(path), thread_local=False)


@contextmanager
def _when_free(lock: filelock.BaseFileLock) -> Iterator[None]:
    while not lock.is_locked:
        stopping.check_cancelled()
        try:
            lock.acquire(timeout=0.1)
        except filelock.Timeout:
            stopping.check_deadline()
    try:
        yield
    finally:
        lock.release()


def _manifest(path: Path) -> _Manifest:
    return msgspec.json.decode((path / _MANIFEST).read_bytes(), type=_Manifest)


def _size(path: Path) -> int:
    return sum(file.lstat().st_size for file in path.rglob("*") if not file.is_dir())
