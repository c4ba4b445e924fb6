"""Keeps a command from writing over a file that it reads, or writing two things to one path.

Readers and writers make their claims in any order, before the work begins. Outside `checked`,
as in a program that uses the API, claims are ignored.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.host.stamps import Stamp, stamp

_Identity = Stamp | str


@dataclass
class _Claims:
    read: dict[_Identity, Path] = field(default_factory=dict)
    written: dict[_Identity, str] = field(default_factory=dict)
    """With the option that named each."""


_claims = ContextVar[_Claims | None]("claims", default=None)


@contextmanager
def checked() -> Iterator[None]:
    outer = _claims.set(_Claims())
    try:
        yield
    finally:
        _claims.reset(outer)


def read(path: Path) -> None:
    if (claims := _claims.get()) and os.path.isfile(path):  # noqa: PTH113 - any text may be given
        claims.read[identity := _identity(path)] = path
        _require_apart(claims, identity)


def write(path: Path, option: str) -> None:
    """A device, such as /dev/null, may take any number of outputs."""
    if (claims := _claims.get()) and (path.is_file() or not path.exists()):
        identity = _identity(path)
        if (other := claims.written.setdefault(identity, option)) != option:
            raise UsageError(f"{other} and {option} both name {path}", "Give each its own path.")
        _require_apart(claims, identity)


def require_unread(path: Path) -> None:
    """For a file whose name the user has not chosen, just before it is written."""
    if (claims := _claims.get()) and (read := claims.read.get(_identity(path))):
        raise UsageError(f"That would overwrite {read}, which is read", "Give another --output.")


def require_no_report(path: Path) -> None:
    """For a file that the command writes into its `--output` folder."""
    if (claims := _claims.get()) and (option := claims.written.get(_identity(path))):
        raise UsageError(f"{option} would overwrite the output {path}", "Give it another path.")


def _require_apart(claims: _Claims, identity: _Identity) -> None:
    if identity in claims.read and identity in claims.written:
        raise UsageError(
            f"{claims.written[identity]} would overwrite {claims.read[identity]}, which is read",
            "Give it another path.",
        )


def _identity(path: Path) -> _Identity:
    """The same through any link. A file that we have written meanwhile has another."""
    return stamp(path) or os.path.realpath(path)
