"""Loads `file.py:name`: a JAX function, or a module made by `export.stateful_module`."""

from collections.abc import Sequence
from functools import cache as memoize
from functools import partial
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.export.recipe import Exported
from ireeharness.host import cache
from ireeharness.host.python import call_in_child
from ireeharness.progress import activity
from ireeharness.reference import exchange
from ireeharness.workload.spec import Call, Results, Workload
from ireeharness.workload.values import Value

_CHILD = "ireeharness.export.user"


def load(
    path: Path,
    name: str,
    inputs: tuple[Value, ...] = (),
    expected: Sequence[Value | None] = (),
    steps: int | None = None,
    function: str | None = None,
    read_state: bool = False,
) -> Workload:
    """Calls the function `steps` times. `function` picks one of a module's, by default the first.

    The file is traced on every load, since nothing tells what else it reads. What comes out is
    kept by its contents, so that the compiler runs again only when that changes.
    """
    if not path.is_file():
        raise UsageError(f"There is no file {path}", "Check the part before the colon.")
    label, target = f"{path.name}:{name}", {"path": path.absolute(), "name": name}
    with activity(f"Tracing {label}"), cache.scratch() as folder:
        exchange.write(folder, inputs)
        call_in_child(f"{_CHILD}:export", **target, function=function, folder=folder)
        call: Call = exchange.read(folder)
        exported = Exported.keep(folder, label)
    state = exported.read_state()
    calls = [call] * (1 if steps is None else steps)
    if calls and expected:
        # With state, each call has other results, and the user's are those of the last.
        checked = Call(call.function, call.inputs, tuple(expected), call.role)
        calls = [*calls[:-1], checked] if state.result_names else [checked] * len(calls)

    @memoize
    def reference() -> Results:
        with activity(f"Running {label} in JAX"), cache.scratch() as folder:
            exchange.write(folder, (calls, exported.parameters))
            call_in_child(f"{_CHILD}:evaluate", **target, folder=folder)
            return exchange.read_results(folder)

    return Workload(
        label,
        exported.program,
        (*calls, state) if read_state and state.result_names else tuple(calls),
        parameters=exported.parameters,
        # Tensors from `Parameter`s come from files that only the finished workload names.
        reference=reference if exported.is_self_contained else None,
        save=partial(exported.save, len(calls)) if state.result_names else None,
    )
