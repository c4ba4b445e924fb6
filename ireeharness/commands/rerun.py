"""Splits a case into a workload file and the command line that runs it."""

import shlex
from collections.abc import Sequence, Set
from dataclasses import replace

from ireeharness.compiler.flags import override
from ireeharness.results import Kind, Lane, Limits
from ireeharness.workload import Workload


def lane_options(lane: Lane, limits: Limits) -> list[str]:
    """Without the flags, which a workload file holds, and without chaos."""
    usual = Lane(driver=lane.driver)
    given = {
        "driver": lane.driver if lane.driver != Lane().driver else None,
        "backend": lane.backend if lane.target_backend != usual.target_backend else None,
        "sanitizer": lane.sanitizer if lane.sanitizer != "plain" else None,
        "workers": lane.workers,
        "iree": lane.iree,
        "iree-runtime": lane.iree_runtime,
        "compiler": lane.compiler,
        "runtime": lane.runtime,
        "engine": lane.engine,
        "target": lane.target,
        "launcher": shlex.join(lane.launcher) or None,
        "timeout": limits.timeout and f"{limits.timeout:f}".rstrip("0").rstrip("."),
        "memory-limit": limits.memory,
    }
    options = [f"--{name}={value}" for name, value in given.items() if value is not None]
    return options if lane.probe else [*options, "--no-probe"]


def rerun(
    file: str, lane: Lane, limits: Limits, always_fails: bool, seed: int, kind: Kind | None
) -> str:
    """The command that shows the failure: one trial if that is enough, and otherwise many."""
    # `run` does not measure the one, and skips the other.
    if (kind == "memory-growth" and lane.sanitizer == "plain") or kind == "compile-error":
        words = ["triage", file]
    elif lane.holds:
        words = ["stress", file, "--fail-fast", f"--hold={','.join(lane.holds)}"]
    elif always_fails and not lane.checks_contract:
        words = ["run", file]
    else:
        words = ["stress", file, "--fail-fast", f"--seed={seed}"]
        words += [] if lane.chaos else ["--no-chaos"]
    return shlex.join(["ireeharness", *words, *lane_options(lane, limits)])


def with_holds(held: Lane, trials: int, arguments: Sequence[str] | None) -> str | None:
    """The command that repeats a lane's holds. `arguments` are those that the user gave."""
    if arguments is None:
        return None
    words = ["ireeharness", "stress", "--hold", ",".join(held.holds), "--trials", str(trials)]
    # The search may have moved to another driver, number of workers, or one of the user's runtimes.
    moved = {"--driver", "--device", "--sanitizer", "--workers", "--runtime", "--hold"}
    chosen = Lane(
        driver=held.driver, sanitizer=held.sanitizer, workers=held.workers, runtime=held.runtime
    )
    return shlex.join([*words, *lane_options(chosen, Limits()), *without(arguments, moved)])


def without(typed: Sequence[str], valued: Set[str], flags: Set[str] = frozenset()) -> list[str]:
    """A command line less some options. `valued` are those that take a value."""
    kept, words = [], iter(typed)
    for word in words:
        name, attached, _ = word.replace("_", "-").partition("=")
        if word == "--":
            kept += [word, *words]
        elif name in valued and not attached:
            next(words, None)
        elif name not in valued | flags:
            kept.append(word)
    return kept


def with_flags_in_workload(workload: Workload, lane: Lane) -> tuple[Workload, Lane]:
    """The same compilation and run, with every flag where a workload file can hold it."""
    workload = replace(
        workload,
        compile_flags=tuple(override(workload.compile_flags, lane.compile_flags)),
        run_flags=tuple(override(workload.run_flags, lane.run_flags)),
    )
    return workload, lane.replace(compile_flags=(), run_flags=())
