"""Spells the commands of stock iree-compile and iree-run-module, to run them or to show them."""

from collections.abc import Iterable, Sequence

from ireeharness.compiler.flags import override
from ireeharness.results import Lane
from ireeharness.workload import Workload

PRINT_EVERYTHING = "--output_max_element_count=2147483647"


def compile_command(source: object, flags: Iterable[str], module: object) -> list[str]:
    return ["iree-compile", str(source), *flags, "-o", str(module)]


def run_flags(workload: Workload, lane: Lane) -> list[str]:
    """The runtime's own flags, which every engine takes."""
    workers = lane.workers if lane.hal_driver == "local-task" else None
    flags = override(workload.run_flags, lane.run_flags)
    return override(flags, [f"--task_topology_group_count={workers}"] if workers else [])


def parameters_flag(scope: str, file: object) -> str:
    return f"--parameters={scope}={file}" if scope else f"--parameters={file}"


def run_arguments(
    device: str | None,
    modules: Iterable[object],
    parameters: Iterable[tuple[str, object]],
    function: str,
    inputs: Iterable[str],
    flags: Sequence[str],
) -> list[str]:
    """For iree-run-module. Files and inputs come spelled, as only the caller knows their places."""
    return [
        *([f"--device={device}"] if device else []),
        *(f"--module={module}" for module in modules),
        *(parameters_flag(scope, file) for scope, file in parameters),
        *([f"--function={function}"] if function else []),
        *(f"--input={value}" for value in inputs),
        *flags,
    ]
