"""A content-addressed cache of folders, safe against concurrent runs and sudden death.

An entry is built in a staging folder under its own lock, and renamed into place when complete, so
a folder at `root/kind/key` is always whole. The locks are the kernel's, and die with their owner.
An entry that has been damaged since is built again.
"""

import functools
import hashlib
import json
import os
import pickle
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import filelock
import msgspec
import platformdirs

from ireeharness.errors import MachineTrouble
from ireeharness.host import scratch as scratch_folders
from ireeharness.host import stopping
from ireeharness.locations import with_home
from ireeharness.progress import activity

Answer = TypeVar("Answer")

_LAYOUT = "v1"
_MANIFEST = ".entry.json"
_STAGING = scratch_folders.SUFFIX
_RUNS = "runs"

# A larger file is checked by reading it only if it has been touched since it was built.
_ALWAYS_READ = 16 << 20


class _Manifest(msgspec.Struct):
    label: str
    sizes: dict[str, int]
    checksums: dict[str, tuple[int, int]] = {}
    """Each file's CRC-32, and its ctime when that was taken. Earlier releases wrote none."""


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    label: str
    size: int
    last_used: float


def root() -> Path:
    base = os.environ.get("IREEHARNESS_CACHE") or platformdirs.user_cache_dir("ireeharness")
    return with_home(base).absolute() / _LAYOUT


def key(*parts: object) -> str:
    """A name for JSON-like parts. A `Path` stands for its file's contents."""
    try:
        encoded = msgspec.json.encode(parts, enc_hook=_contents)
    except UnicodeEncodeError:  # a file name that is not UTF-8
        encoded = json.dumps(msgspec.to_builtins(parts, enc_hook=_contents)).encode()
    return hashlib.sha256(encoded).hexdigest()[:32]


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
    with suppress(OSError):
        os.utime(path / _MANIFEST)  # first, so that `prune` cannot take it once it is found
    try:
        return path if _is_whole(path, _manifest(path)) else None
    except (OSError, ValueError, msgspec.ValidationError):
        return None


def fetch(kind: str, name: str, label: str, build: Callable[[Path], None]) -> Path:
    """The entry's folder, first calling `build` on an empty folder if there is none.

    `build` must not record its folder's path, which changes when the entry is published.
    """
    if path := lookup(kind, name):
        return path
    path = _kind_folder(kind) / name
    with activity(label), _when_free(scratch_folders.lock(path)):
        if lookup(kind, name):
            return path
        staging = path.with_name(name + _STAGING)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            build(staging)
            manifest = msgspec.structs.asdict(_describe(staging, label))
            (staging / _MANIFEST).write_text(json.dumps(manifest))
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


def scratch() -> AbstractContextManager[Path]:
    """A private folder on the cache's disk. If its owner is killed, `sweep` removes it."""
    return scratch_folders.folder(_kind_folder("scratch"))


@contextmanager
def in_use() -> Iterator[None]:
    """Until this ends, `prune` spares every entry that is used from now on."""
    with ExitStack() as stack:
        with suppress(OSError, MachineTrouble):  # a cache that we cannot write to can still be read
            stack.enter_context(scratch_folders.folder(_kind_folder(_RUNS)))
        yield


def sweep() -> None:
    """Removes what killed runs have left behind."""
    for kind in ("scratch", _RUNS):
        scratch_folders.sweep(root() / kind)
    for staging in root().glob(f"*/*{_STAGING}"):
        # An entry's lock file stays, since another run may be waiting at it.
        with suppress(OSError), scratch_folders.lock(staging).acquire(blocking=False):
            shutil.rmtree(staging, ignore_errors=True)


def entries() -> list[Entry]:
    found = []
    for file in root().glob(f"*/*/{_MANIFEST}"):
        path = file.parent
        with suppress(OSError, ValueError, msgspec.ValidationError):  # pruned meanwhile
            if path.suffix != _STAGING:
                label, used = _manifest(path).label, file.stat().st_mtime
                found.append(Entry(path.parent.name, path, label, _size(path), used))
    return sorted(found, key=lambda entry: -entry.last_used)


def prune(older_than: float | None = None, max_size: int | None = None) -> list[Entry]:
    """Removes the leftovers of killed runs, then entries by age, then the least recently used."""
    sweep()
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
        with scratch_folders.lock(path).acquire(blocking=False):
            if _is_in_use(path / _MANIFEST):
                return False
            # Without its manifest nobody finds it, but somebody may just have done so.
            withdrawn = (path / _MANIFEST).rename(path / f"{_MANIFEST}.old")
            if _is_in_use(withdrawn):
                withdrawn.rename(path / _MANIFEST)
                return False
            shutil.rmtree(path, ignore_errors=True)
    except (filelock.Timeout, FileNotFoundError):
        return False
    return True


def _is_in_use(manifest: Path) -> bool:
    """Whether it has been used since a run began that is still going."""
    used = manifest.stat().st_mtime_ns
    for run in scratch_folders.sweep(root() / _RUNS):
        with suppress(FileNotFoundError):
            if run.stat().st_mtime_ns <= used:
                return True
    return False


def _kind_folder(kind: str) -> Path:
    folder = root() / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MachineTrouble(
            f"Cannot write to the cache at {root()}: {error.strerror}",
            "Set IREEHARNESS_CACHE to a folder that you can write to.",
        ) from error
    return folder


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
    # Only the standard library reads and writes names that are not UTF-8.
    return msgspec.convert(json.loads((path / _MANIFEST).read_bytes()), _Manifest)


def _describe(folder: Path, label: str) -> _Manifest:
    manifest = _Manifest(label, {})
    for file in folder.rglob("*"):
        if file.is_file() and not file.is_symlink():
            name, status = str(file.relative_to(folder)), file.stat()
            manifest.sizes[name] = status.st_size
            manifest.checksums[name] = _checksum(file), status.st_ctime_ns
    return manifest


def _is_whole(folder: Path, manifest: _Manifest) -> bool:
    for name, size in manifest.sizes.items():
        status = (folder / name).stat()
        if status.st_size != size:
            return False
        if name in manifest.checksums:
            checksum, written = manifest.checksums[name]
            trusted = size > _ALWAYS_READ and status.st_ctime_ns == written
            if not trusted and _checksum_as_of(folder / name, status.st_ctime_ns) != checksum:
                return False
    return True


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


@functools.lru_cache(maxsize=1 << 14)
def _checksum_as_of(path: Path, _changed_ns: int) -> int:
    return _checksum(path)


def _size(path: Path) -> int:
    return sum(file.lstat().st_size for file in path.rglob("*") if not file.is_dir())
