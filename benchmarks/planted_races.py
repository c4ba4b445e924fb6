"""The time to a failure unaided, with chaos and with holds, on races that a seed chooses.

python -m benchmarks.planted_races [--seed N] [--changes N] [--seconds S]

Each change makes one branch always or never jump, in a copy of the released iree-run-module. The
branch is drawn from those that follow an atomic operation and that submissions.mlir executes in the
scheduler; those of tests/races are left out. A change that fails most unaided trials is no race,
and is passed over. Many of the others are harmless, so a dash need not be a miss.

All three ways check the scheduler's contract. A time includes the 4 s to declare a hang.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ireeharness.engines.select import open_lane
from ireeharness.frontends.load import load
from ireeharness.results import Lane, Limits
from ireeharness.results.lane import EVERY_SITE
from ireeharness.results.report import Mode
from ireeharness.trials.holds.loop import HeldLoop
from ireeharness.trials.lane import run_lane
from ireeharness.trials.mix import lane_for
from ireeharness.workload import Workload
from ireeharness.workload.options import WorkloadOptions
from tests.races import planting

MODES: tuple[Mode, ...] = ("unaided", "chaos", "holds")
SURVEY_TRIALS, FIRST_TRIALS = 10, 6
# In bytes, from the atomic operation to the branch.
NEAR = 24


def changes(workload: Workload, stock: Path, seed: int) -> Iterator[tuple[str, int, str]]:
    with open_lane(workload, Lane(runtime=str(stock), holds=EVERY_SITE), Limits()) as runner:
        loop = HeldLoop(runner)
        for number in range(SURVEY_TRIALS):
            loop.sweep(number)
    atomics = [s.name.split("+") for s in loop.survey.executed if loop.survey.is_atomic(s)]
    branches = {
        (function, branch)
        for function, offset in atomics
        if function.startswith(("iree_task_", "iree_hal_task_", "iree_hal_cmd_"))
        for branch in planting.branches_after_atomics(stock, function)
        if 0 < branch - int(offset, 16) <= NEAR
    } - {(race["function"], race["branch"]) for race in planting.RACES.values()}
    every = [(*branch, jumps) for branch in branches for jumps in ("always", "never")]
    # A survey sees a few sites only by chance, which must not reorder the rest.
    yield from sorted(every, key=lambda change: random.Random(f"{seed} {change}").random())


def seconds_to_failure(workload: Workload, lane: Lane, seed: int, limit: float) -> float | None:
    began = time.monotonic()
    how = {"seed": seed, "trials": 10**9, "seconds": limit, "fail_fast": True}
    failed = run_lane(workload, lane, Limits(), **how).or_raise().result.failures
    return time.monotonic() - began if failed else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--changes", type=int, default=12, help="not counting those passed over")
    parser.add_argument("--seconds", type=float, default=20, help="for each change, in each way")
    given = parser.parse_args()
    if not (stock := planting.stock_tool()):
        raise SystemExit("This is for the x86-64 Linux wheel of IREE 3.14.0.")
    program = planting.WORKLOAD[0]
    options = WorkloadOptions(inputs=("30",))
    right = run_lane(load(program, options), Lane(), Limits()).result.outputs
    workload = load(program, WorkloadOptions(inputs=("30",), expected=tuple(right)))
    rows: list[list[float | None]] = []
    print(f"{'':66}{''.join(f'{mode:>9}' for mode in MODES)}")
    with tempfile.TemporaryDirectory() as folder:
        for number, (function, branch, jumps) in enumerate(changes(workload, stock, given.seed)):
            if len(rows) == given.changes:
                break
            copy = planting.plant(stock, Path(folder, str(number)), function, branch, jumps)
            lane = Lane(runtime=str(copy))
            print(f"{f'{function}+{branch:#x} {jumps}':66}", end="", flush=True)
            first = run_lane(workload, lane, Limits(timeout=1), trials=FIRST_TRIALS).result
            if first.failures > FIRST_TRIALS / 2:
                print("  no race")
                continue
            lanes = [lane_for(mode, lane) for mode in MODES]
            rows.append([seconds_to_failure(workload, x, given.seed, given.seconds) for x in lanes])
            print("".join(f"{s:7.1f} s" if s else f"{'-':>9}" for s in rows[-1]), flush=True)
    found = [sum(row[column] is not None for row in rows) for column in range(len(MODES))]
    races = sum(map(any, rows))
    print(f"{f'Found, of {races} that failed in any way':66}{''.join(f'{n:9}' for n in found)}")


if __name__ == "__main__":
    main()
