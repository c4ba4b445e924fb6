"""The workload of a JAX function, or of a module made by `export.stateful_module`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ireeharness.export.recipe import Exported
from ireeharness.host.python import call_in_child
from ireeharness.progress import activity
from ireeharness.reference.job import Parameters
from ireeharness.reference.xla import JaxReference
from ireeharness.workload import Call, Workload
from ireeharness.workload.options import WorkloadOptions

_CHILD = "ireeharness.export.user"


def workload(
    path: Path, name: str, call: Call, exported: Exported, options: WorkloadOptions
) -> Workload:
    """Calls it `--steps` times. `--function` picks one of a module's, by default the first."""
    label, target = f"{path.name}:{name}", {"path": path, "name": name}
    _, expected = options.call_values()
    state = exported.read_state()
    calls = [call] * (options.steps or 1)
    if expected:
        # With state, each call has other results, and the user's are those of the last.
        checked = Call(call.function, call.inputs, tuple(expected), call.role)
        calls = [*calls[:-1], checked] if state.result_names else [checked] * len(calls)

    def evaluate(calls: Sequence[Call], parameters: Parameters) -> Any:
        with activity(f"Running {label} in JAX"):
            return call_in_child(f"{_CHILD}:evaluate", **target, calls=calls, parameters=parameters)

    return Workload(
        label,
        exported.program,
        (*calls, state) if options.read_state and state.result_names else tuple(calls),
        parameters=exported.parameters,
        reference=JaxReference(evaluate),
        save=partial(exported.save, len(calls)) if state.result_names else None,
    )
