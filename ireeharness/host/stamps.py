"""Notices that a file has been written to, replaced or removed, without reading it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ireeharness.errors import MachineTrouble

Stamp = tuple[int, int, int, int]


def stamp(path: Path) -> Stamp | None:
    """The same for every name of one file, until that is changed. `None` if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


@dataclass(frozen=True)
class Stamps:
    """How some files were at one moment."""

    files: tuple[tuple[Path, Stamp | None], ...] = ()

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Stamps":
        return cls(tuple((path.absolute(), stamp(path)) for path in paths))

    def require_unchanged(self) -> None:
        for path, earlier in self.files:
            if (now := stamp(path)) != earlier:
                raise MachineTrouble(
                    f"{path} was {'changed' if now else 'removed'} during the run",
                    "Run it again, and leave the file alone meanwhile.",
                )
