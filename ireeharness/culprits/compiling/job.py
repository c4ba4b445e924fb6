"""One compilation, which can be repeated while its dumps are read."""

import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Protocol

from ireeharness.compiler import invoke
from ireeharness.compiler.compile import stock_settings
from ireeharness.compiler.flags import name_of, override
from ireeharness.compiler.tools import Compiler, compiler_of
from ireeharness.culprits.search import Failure
from ireeharness.host import stopping, trouble
from ireeharness.host.child import Child, Ended, Stop, supervise
from ireeharness.results import Limits

# The user's own dumps would get in the way of ours.
_PRINTING = re.compile(r"mlir-(?:print|elide|pass-pipeline|timing).*")
_LINE_BYTES = 1 << 16


class Reader(Protocol):
    """Its methods are never called at the same time."""

    def read(self, line: bytes) -> None:
        """A very long line comes in pieces."""

    def has_enough(self, seconds: float) -> bool:
        """`seconds` is the compiler's own time so far, without that in which it was starved."""


@dataclass(frozen=True)
class Job:
    compiler: Compiler
    program: Path
    flags: tuple[str, ...]
    env: Mapping[str, str]
    limits: Limits
    """It goes by the thread's deadline, and not by theirs."""

    @classmethod
    def of(cls, failure: Failure, program: Path) -> "Job":
        flags, env = stock_settings(failure.workload, failure.lane, program)
        kept = tuple(flag for flag in flags if not _PRINTING.fullmatch(name_of(flag)))
        return cls(compiler_of(failure.lane), program, kept, env, failure.limits)

    def with_flags(self, *flags: str) -> "Job":
        return replace(self, flags=tuple(override(self.flags, flags)))

    @property
    def patience(self) -> float:
        """The seconds after which one pass is taken to be the one that hangs."""
        return self.limits.compile_patience or invoke.patience_after_hang(self.program, self.limits)

    def run(self, flags: Sequence[str], reader: Reader) -> Ended:
        """Compiles on one thread, with those of `flags` that this compiler has.

        Its output goes to the reader through a pipe, and not to the disk.
        """
        ours = [*self.compiler.known_flags(flags), "--mlir-disable-threading"]
        argv = [str(self.compiler.tool("iree-compile")), "-", *override(self.flags, ours)]
        argv += ["-o", os.devnull]
        with invoke.shell_safe_scratch() as scratch, invoke.source_of(self.program) as source:
            env = {**self.env, **invoke.environment(self.compiler, scratch)}
            reading, writing = os.pipe()
            with os.fdopen(reading, "rb") as pipe:
                try:
                    limit = self.limits.memory
                    child = Child(argv, env=env, stdin=source, stderr=writing, memory_limit=limit)
                finally:
                    os.close(writing)
                ended = _Supervision(child, pipe, reader).finish()
            trouble.require_room(scratch)
        self.compiler.stamps.require_unchanged()
        return ended


class _Supervision:
    def __init__(self, child: Child, pipe: IO[bytes], reader: Reader) -> None:
        self._child, self._pipe, self._reader = child, pipe, reader
        self._lock = threading.Lock()
        self._seconds = self._cpu = 0.0
        self._sampled = time.monotonic()

    def finish(self) -> Ended:
        thread = threading.Thread(target=self._read, daemon=True)
        try:
            with self._child as child:
                thread.start()
                return child.finish(supervise(child, self._check))
        finally:
            thread.join()

    def _read(self) -> None:
        while line := self._pipe.readline(_LINE_BYTES):
            with self._lock:
                self._reader.read(line)

    def _check(self, cpu: float) -> Stop | None:
        stopping.check_deadline()
        now, used = time.monotonic(), max(0.0, cpu - self._cpu)
        self._seconds += used or (now - self._sampled if self._child.is_asleep() else 0.0)
        self._sampled, self._cpu = now, cpu
        with self._lock:
            return "budget" if self._reader.has_enough(self._seconds) else None
