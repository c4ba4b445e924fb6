"""Temporary folders that do not outlast a killed owner for long.

The owner holds a lock beside its folder, and the kernel frees that however the owner dies. So
`sweep` can tell the folders that are in use from those that were left behind.
"""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

SUFFIX = ".staging"


@contextmanager
def folder(parent: Path, prefix: str = "") -> Iterator[Path]:
    path = parent / f"{prefix}{secrets.token_hex(6)}{SUFFIX}"
    with lock(path):
        try:
            path.mkdir(0o700)
            yield path
        finally:
            _remove(path)


def sweep(parent: Path, prefix: str = "") -> list[Path]:
    """Removes the folders whose owners are gone, and returns the others."""
    in_use = []
    for path in parent.glob(f"{prefix}*{SUFFIX}"):
        try:
            with lock(path).acquire(blocking=False):
                _remove(path)
        except OSError:  # it is locked, or another user's
            in_use.append(path)
    return in_use


def lock(path: Path) -> filelock.BaseFileLock:
    """A folder has the same one with and without `SUFFIX`."""
    return filelock.FileLock(_lock_file(path), thread_local=False)


def _lock_file(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(SUFFIX) + ".lock")


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        _lock_file(path).unlink()
