"""Trials a second on a Dask cluster of two single-core workers, against one of them.

python benchmarks/cluster.py [--rounds N] [--seconds S]

The cluster is on loopback, and each worker is bound to a core of its own, which takes Linux. On a
machine of two cores, the scheduler and the harness have to share those.
"""

import argparse
import os
import statistics
from pathlib import Path

from distributed import Client, LocalCluster

from ireeharness.commands.stress.run import stress
from ireeharness.frontends.load import load
from ireeharness.workload.options import WorkloadOptions

TARGET = 1.7
PROGRAM = Path(__file__).parent.parent / "tests/cases/latent-scatter-race.mlir"
INPUTS = ("4xi32=0", "256x1xi32=2", "256xi32=1")


def bind(core: int) -> None:
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})


def rate(cores: list[int], seconds: float) -> float:
    workload = load(PROGRAM, WorkloadOptions(inputs=INPUTS))
    with (
        LocalCluster(
            n_workers=len(cores),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        for worker, core in zip(client.nthreads(), cores, strict=True):
            client.run(bind, core, workers=[worker])
        address = cluster.scheduler_address
        stress(workload, trials=len(cores) * 16, chaos=False, cluster=address)  # sends and compiles
        summary = stress(workload, duration=seconds, chaos=False, cluster=address).stress
    assert summary is not None
    return summary.trials / summary.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15)
    given = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise SystemExit("This needs two cores.")
    ratios = []
    for _ in range(given.rounds):
        one, two = rate(cores[:1], given.seconds), rate(cores, given.seconds)
        ratios.append(two / one)
        print(f"one worker {one:7,.0f} trials/s   two {two:7,.0f} trials/s {ratios[-1]:5.2f}x")
    print(f"median {statistics.median(ratios):.2f}x  (target {TARGET}x)")


if __name__ == "__main__":
    main()
