"""What the worker needs of a runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ireeharness.workload import Value
from ireeharness.workload.binding import BoundCall

Handle = Any
"""A value as the runtime holds it."""


@dataclass(frozen=True)
class Setup:
    device: str
    flags: tuple[str, ...]
    """The runtime's own, such as `--task_topology_group_count=2`."""
    modules: tuple[str, ...]
    parameters: tuple[tuple[str, str], ...]
    runtime: str
    """Where the session finds its runtime: a folder of packages, or an extension module."""


class Session(Protocol):
    """Its constructor takes a `Setup` and opens the device.

    A failure is any exception with IREE's status as its text.
    """

    def reset(self) -> None:
        """Replaces the context with a new one, whose globals have their first values."""

    def upload(self, value: Value) -> Handle: ...

    def call(self, call: BoundCall, arguments: Sequence[Handle]) -> list[Handle]: ...

    def download(self, handle: Handle) -> Value:
        """The result may share the runtime's memory, until the next call."""

    def close(self) -> None:
        """Releases everything, the device and its threads included."""
