"""Repeats a compilation under a trace, to find the pass that fails, and its phase."""

import bisect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ireeharness.compiler.diagnostic import first_error
from ireeharness.culprits.compiling.job import Job
from ireeharness.culprits.compiling.trace import FLAGS, Position, Run, Trace
from ireeharness.errors import CannotTest
from ireeharness.host import cache
from ireeharness.results import Finding
from ireeharness.results.signature import signature

# As many as a program of a few kernels takes.
_FEW_PASSES = 1500
_PHASES = re.compile(r"--compile-to=<value>.*\n((?:\s+=[\w-]+.*\n)+)")


class FailsOtherwise(CannotTest):
    """Under the trace, no pass fails as the finding says."""


def position(job: Job, finding: Finding) -> Position | None:
    """`None` if it compiles. Raises `FailsOtherwise`."""
    trace = Trace(job.patience if finding.kind == "hang" else None)
    if not (ended := job.run(FLAGS, trace)).returncode:
        return None
    if finding.kind == "hang":
        found = trace.stuck
    elif finding.kind == "compile-error":
        seen = signature(finding.kind, first_error("\n".join(trace.messages)).gist)
        found = trace.failed if seen == finding.signature else None
    else:
        is_alike = finding.kind == "memory-limit" or not (ended.stopped or trace.failed)
        found = trace.position if is_alike else None
    if not found:
        raise FailsOtherwise("It did not fail like that within any pass")
    return found


def narrowed(job: Job, found: Position, finding: Finding) -> tuple[Job, Position]:
    """Of a large program, the failing executable alone, if it fails in the same pass by itself."""
    if not found.executable or found.innermost.number < _FEW_PASSES:
        return job, found
    with cache.scratch() as folder:
        dumping = f"--iree-hal-dump-executable-sources-to={folder}"
        job.with_flags("--compile-to=executable-sources", dumping).run((), Trace())
        sources = [path for path in folder.iterdir() if path.stem.endswith(f"_{found.executable}")]
        if not sources:  # the executables have been linked into one by then
            return job, found
        source = cache.store("program", "executable.mlir", sources[0].read_bytes())
    alone = replace(job, program=source).with_flags("--compile-mode=hal-executable")
    with suppress(FailsOtherwise):
        if (there := position(alone, finding)) and there.innermost.name == found.innermost.name:
            return alone, there
    return job, found


def only_fails_to_verify(job: Job, run: Run) -> bool:
    """Whether the pass finishes once nothing checks the IR that it makes."""
    return _comes_true(job.with_flags("--verify=false"), lambda trace: trace.has_finished(run))


def phase(job: Job, run: Run) -> str | None:
    """The first that `--compile-to` cannot reach without that run."""

    def gets_there(name: str) -> bool:
        return _comes_true(job.with_flags(f"--compile-to={name}"), lambda t: t.has_begun(run))

    names = _phases(job)
    return names[bisect.bisect_left(names[:-1], True, key=gets_there)] if names else None


def _comes_true(job: Job, condition: Callable[[Trace], bool]) -> bool:
    job.run(FLAGS, trace := Trace(until=condition))
    return condition(trace)


def _phases(job: Job) -> list[str]:
    listed = _PHASES.search(job.compiler.flags_help())
    return re.findall(r"(?m)^\s+=([\w-]+)", listed[1]) if listed else []
