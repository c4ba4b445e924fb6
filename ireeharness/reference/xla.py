"""XLA as a `Reference`, for StableHLO and the dialects that can be translated to it."""

import math
from collections.abc import Callable, Sequence

from ireeharness.host import stopping
from ireeharness.reference.base import MOST_SECONDS, ChildReference
from ireeharness.reference.job import Parameters
from ireeharness.workload import Call, Results, Workload


class XlaReference(ChildReference):
    name = "XLA"
    package = f"{__package__}.child"
    libraries = ("jaxlib",)
    refuses_inputs = False  # StableHLO clamps its indices


class JaxReference(XlaReference):
    """Takes the results from the Python functions that the program was exported from."""

    name = "JAX"

    def __init__(self, evaluate: Callable[[Sequence[Call], Parameters], Results]) -> None:
        super().__init__()
        self._evaluate = evaluate

    def results(self, workload: Workload, seconds: float = math.inf) -> Results:
        calls = [call.unchecked() for call in workload.calls]
        # JAX may cross `stop_below` a step apart from IREE, and then ends with another model.
        wanted = ("call", "step") if workload.stop_below is None else ("step",)
        while calls and calls[-1].role not in wanted:
            calls.pop()
        with stopping.within(min(seconds, MOST_SECONDS)):
            return self._evaluate(calls, workload.parameters) if calls else {}
