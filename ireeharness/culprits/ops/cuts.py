"""Makes programs of the first op that goes wrong, with the operands that it really had."""

from collections.abc import Iterator
from dataclasses import replace

from ireeharness.culprits.ops.narrowing import Blame
from ireeharness.culprits.search import Failure
from ireeharness.trials import judge
from ireeharness.workload import Workload

# An op may go wrong only when it is fused with those before it, so each cut takes in more of them.
_FURTHER_BACK = (0, 1, 1, 2, 4)


def around(blame: Blame, whole: Workload) -> Iterator[Workload]:
    """From the smallest on. None has all of the program's ops, or expects anything."""
    function, known = blame.function, blame.seen.known(blame.call)
    made = {v for step in function.steps if step.role != "load" for v in step.results}
    users = set(whole.values) - whole.recorded
    # Where the program has no locations of its own, the new one's lines are its own too.
    located = not (blame.places[-1].source or "").startswith(f"{whole.program}:")
    is_whole = blame.seen.subject.workload.program == whole.program and len(whole.calls) == 1
    before = None
    for further in _FURTHER_BACK:
        for _ in range(further):
            known -= made.intersection(function.cone([blame.value], known).edge)
        ops = function.ops_among(function.cone([blame.value], known).steps)
        if ops == before or (is_whole and ops == function.ops_among(range(len(function.steps)))):
            return
        workload, before = blame.seen.cut(blame.call, [blame.value], known, located)[0], ops
        yield replace(workload, recorded=frozenset(set(workload.values) - users))


def failing(blames: list[Blame], failure: Failure, judge_name: str) -> Failure | None:
    """The smallest that gives a wrong result by itself. `blames` are from the narrowest out."""
    for blame in blames:
        for cut in around(blame, failure.workload) if blame.right else ():
            assert blame.right is not None
            held = judge.expecting(cut, {0: [blame.right]}, judge_name)
            if (found := failure.run(held).result.findings) and found[0].kind == "wrong-result":
                return replace(failure, workload=held, finding=found[0])
    return None
