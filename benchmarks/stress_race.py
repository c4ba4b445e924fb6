"""How often latent-scatter-race goes wrong on the plain lane, with chaos and without.

python benchmarks/stress_race.py [--trials N]

Workers only collide while two of them run at once, so this wants two idle cores.
"""

import argparse
from pathlib import Path

from ireeharness.frontends.load import load
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.trials.statistics import interval
from ireeharness.workload.options import WorkloadOptions

PROGRAM = Path(__file__).parent.parent / "tests/cases/latent-scatter-race.mlir"
OPTIONS = WorkloadOptions(
    inputs=("4xi32=0", "256x1xi32=2", "256xi32=1"), expected=("4xi32=0 0 256 0",)
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--trials", type=int, default=3000, help="with chaos; 10 times that without"
    )
    trials = parser.parse_args().trials
    for name, chaos, count in (("unaided", False, 10 * trials), ("chaos", True, trials)):
        lane = run_lane(load(PROGRAM, OPTIONS), Lane(chaos=chaos), Limits(), trials=count).result
        low, high = interval(lane.failures, lane.trials)
        rate = f"{lane.failures / lane.trials:.2%} ({low:.2%} to {high:.2%})"
        print(f"{name:<8} {lane.failures:,} of {lane.trials:,}: {rate}{'  (target 20%)' * chaos}")


if __name__ == "__main__":
    main()
