"""What makes trials belong together, so that they may be resumed and added up."""

import hashlib

import msgspec

from ireeharness.compiler.tools import own_compiler
from ireeharness.errors import UsageError
from ireeharness.host import cache, releases
from ireeharness.results import Lane
from ireeharness.results.copyable import Copyable
from ireeharness.trials import seeds as seed_sets
from ireeharness.workload import NULL, Call, Input, ResultOf, Value, Workload

VERSION = 1
"""Of journals, and of what a seed stands for. A change to either must raise it."""

MOST_TRIALS = 10**9
"""Each `--seed` has this many to itself: the trials of seed 7 begin at 7,000,000,000."""


_FIRST_LANE_FIELDS = (
    *("driver", "backend", "sanitizer", "workers", "engine", "iree", "iree_runtime", "runtime"),
    *("launcher", "target", "compile_flags", "run_flags", "probe", "chaos"),
)


class Campaign(Copyable, msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    id: str
    """Stands for the workload's contents, the lane and the seed. The same on every machine."""
    workload: str
    lane: Lane
    shard: tuple[int, int] = (1, 1)
    arguments: tuple[str, ...] | None = None
    """What names the workload and the lane on the command line."""


def identify(workload: Workload, lane: Lane, seed: int) -> str:
    """Journals and shards hold this, so it must come out the same in every later release."""
    distinct = {id(call): call for call in workload.calls}
    calls = {key: _call_key(call) for key, call in distinct.items()}
    later = ["check_finite"] if workload.check_finite else []
    cpu_flags = tuple(flag for flag in workload.cpu_flags if flag not in workload.later_cpu_flags)
    return cache.key(
        [workload.program, *workload.companions, *workload.parameters],
        [calls[id(call)] for call in workload.calls],
        [workload.compile_flags, cpu_flags, workload.run_flags, workload.arguments],
        [workload.tolerance, workload.stop_below, *workload.thresholds, *later],
        _lane_key(pinned(lane)),
        seed,
    )


def pinned(lane: Lane) -> Lane:
    """The lane as another machine must run it, whichever release is installed there."""
    return lane.replace(iree=releases.get(lane.iree).version)


def seeds_of(seed: int, trials: int | None, shard: tuple[int, int]) -> range:
    index, shards = shard
    total = MOST_TRIALS if trials is None else trials
    if not 1 <= total <= MOST_TRIALS:
        raise UsageError(f"A campaign has from 1 to {MOST_TRIALS:,} trials", "Change --trials.")
    if not 1 <= index <= shards:
        raise UsageError(f"There is no shard {index}/{shards}", "Shards count from 1/N to N/N.")
    if shards > total:
        raise UsageError(f"{total:,} trials are too few for {shards:,} shards", "Raise --trials.")
    return seed_sets.shard(range(seed * MOST_TRIALS, seed * MOST_TRIALS + total), index, shards)


def _lane_key(lane: Lane) -> dict[str, object]:
    """A field that was added later counts only where it is used."""
    given, usual = msgspec.structs.asdict(lane), type(lane)()
    if lane.compiler:  # another build at the same path is another campaign
        given["compiler"] = own_compiler(lane.compiler).identity
    later = sorted(name for name in given if given[name] != getattr(usual, name))
    return {name: given[name] for name in (*_FIRST_LANE_FIELDS, *later)}


def _call_key(call: Call) -> str:
    given, expected = ([_value_key(v) for v in part] for part in (call.inputs, call.expected))
    later = [call.expected_from] if any(call.expected_from) else []
    return cache.key(call.function, call.role, given, expected, *later)


def _value_key(value: Input | None) -> str:
    if isinstance(value, ResultOf):
        return f"ResultOf(call={value.call}, index={value.index})"
    if not isinstance(value, Value):
        return f"SameAs(argument={value.argument})" if value else "None"
    if value is NULL or value.is_splat:
        return value.spell()
    return f"{value.type} {hashlib.sha256(value.flat_bytes().data).hexdigest()}"
