"""Makes programs of the first op that goes wrong, with the operands that it really had."""

from collections.abc import Iterator
from dataclasses import replace

from ireeharness.culprits.ops import dispatches, find, runners
from ireeharness.culprits.search import Failure
from ireeharness.results import Lane
from ireeharness.trials.baseline import REFERENCE
from ireeharness.workload import Workload

# An op may go wrong only when it is fused with those before it, so each cut takes in more of them.
_FURTHER_BACK = (0, 1, 1, 2, 4)


def with_judge(failure: Failure, good: Lane | None) -> tuple[str | Lane | None, Failure]:
    """The reference, or else `good` or the other backend, if that gets the whole workload right."""
    if runners.on_reference(failure.workload):
        return REFERENCE, failure
    backend = "llvm-cpu" if failure.lane.target_backend == "vmvx" else "vmvx"
    for lane in filter(None, (good, failure.lane.on_driver("local-task", backend))):
        if failure.run(lane=lane).result.status == "pass":
            return lane, replace(failure, good=lane)
    return None, failure


class Cuts:
    """From the smallest on. None has all of the program's ops."""

    def __init__(self, failure: Failure) -> None:
        """Raises `CannotTest` with the reason if no op is found."""
        self._failure, self._blame = failure, find.narrow_wrong(failure)[0].blame
        assert self._blame is not None
        self._place = self._blame.places[-1]
        self.any_tried = False

    @property
    def origin(self) -> str:
        at = f", at {self._place.source}" if self._place.source else ""
        return f"In the original program, the first wrong result is that of {self._place.op}{at}."

    @property
    def dispatch(self) -> str | None:
        return dispatches.guilty(self._failure.run(), self._place.source)[0]

    def __iter__(self) -> Iterator[Workload]:
        blame, whole = self._blame, self._failure.workload
        assert blame is not None
        function, known = blame.function, blame.seen.known(blame.call)
        made = {v for step in function.steps if step.role != "load" for v in step.results}
        users = set(whole.values) - whole.recorded
        # Where the program has no locations of its own, the new one's lines are its own too.
        located = not (self._place.source or "").startswith(f"{whole.program}:")
        is_own = blame.seen.subject.workload.program == whole.program and len(whole.calls) == 1
        for further in _FURTHER_BACK:
            for _ in range(further):
                known -= made.intersection(function.cone([blame.value], known).edge)
            ops = function.ops_among(function.cone([blame.value], known).steps)
            if is_own and ops == function.ops_among(range(len(function.steps))):
                return
            workload, _ = blame.seen.cut(blame.call, [blame.value], known, located)
            self.any_tried = True
            yield replace(workload, recorded=frozenset(set(workload.values) - users))
