"""The harness's peak memory after 10,000 and after 100,000 trials, some of which fail.

python benchmarks/stress_memory.py [--chaos]
"""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from ireeharness.commands.stress.run import stress
from ireeharness.frontends.load import load
from ireeharness.trials import statistics
from ireeharness.workload.options import WorkloadOptions

PROGRAM = Path(__file__).parent.parent / "tests/cases/latent-scatter-race.mlir"
INPUTS = ("4xi32=0", "256x1xi32=2", "256xi32=1")


def measure(trials: int, chaos: bool) -> tuple[int, int, float]:
    statistics.interval(1, 2)  # the first failure imports SciPy, whenever it comes
    workload = load(PROGRAM, WorkloadOptions(inputs=INPUTS))
    (lane,) = stress(workload, trials=trials, chaos=chaos).lanes
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return lane.trials, lane.failures, peak / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chaos", action="store_true")
    chaos = parser.parse_args().chaos
    peaks = []
    for wanted in (10_000, 100_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            trials, failures, peak = process.submit(measure, wanted, chaos).result()
        peaks.append(peak)
        print(f"{trials:7,} trials, {failures:6,} failed: {peak:.1f} MiB")
    print(f"growth {peaks[1] / peaks[0] - 1:+.1%}  (target: flat)")


if __name__ == "__main__":
    main()
