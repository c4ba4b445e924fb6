"""What the harness adds to bare `iree.runtime` calls, and how fast it starts.

python benchmarks/overhead.py [--workload NAME] [--steps N] [--rounds N]

The harness and a bare loop take turns at the same steps of the same module. The harness's time is
taken from outside, between the arrivals of its results, so that it includes the flight recorder,
the pipe and the watchdog. Start-up times are those of whole commands on a warm cache.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

from ireeharness.engines.select import prepare
from ireeharness.frontends.load import load
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload.options import WorkloadOptions

TARGET_OVERHEAD = 0.03
TARGET_SECONDS = {"--help": 0.3, "run": 2.0}
WARM_UP = 2


def bare_steps(module: str, parameters: list, inputs: list, steps: int) -> list[float]:
    """When each step's loss was in hand, in a program that uses only `iree.runtime`."""
    import iree.runtime as rt

    config = rt.Config("local-task")
    providers = []
    for scope, path in parameters:
        index = rt.ParameterIndex()
        index.load(str(path))
        providers.append(index.create_provider(scope=scope))
    *_, main = rt.load_vm_modules(
        rt.create_io_parameters_module(config.vm_instance, *providers),
        rt.create_hal_module(config.vm_instance, config.device),
        rt.VmModule.mmap(config.vm_instance, module),
        config=config,
    )
    finetune, arrivals = main.finetune, []
    for _ in range(steps):
        float(finetune(*inputs).to_host())
        arrivals.append(time.perf_counter())
    return arrivals


def mean_step(arrivals: list[float]) -> float:
    return statistics.fmean(b - a for a, b in pairwise(arrivals[WARM_UP:]))


def overhead(name: str, steps: int, rounds: int) -> float:
    workload = load(name, WorkloadOptions(steps=steps, brief=True))
    setting = prepare(workload, Lane(), Limits())
    os.environ.update(setting.environment)  # the peer gets the same malloc settings
    inputs = [value.array for value in workload.calls[0].inputs]
    job = (str(setting.modules[-1]), list(workload.parameters), inputs, steps)
    ours, theirs = [], []
    for _ in range(rounds):
        arrivals: list[float] = []
        outcome = run_lane(
            workload,
            Lane(),
            Limits(),
            on_call=lambda *_, to=arrivals: to.append(time.perf_counter()),
        )
        if outcome.result.status != "pass":
            raise SystemExit(f"The lane did not pass: {outcome.result}")
        ours.append(mean_step(arrivals))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            theirs.append(mean_step(pool.submit(bare_steps, *job).result()))
    ratios = sorted(a / b for a, b in zip(ours, theirs, strict=True))
    print(
        f"{name}: {statistics.median(ours) * 1e3:.3f} ms a step, against "
        f"{statistics.median(theirs) * 1e3:.3f} ms bare; ratio {statistics.median(ratios):.3f} "
        f"({ratios[0]:.3f} to {ratios[-1]:.3f}), target at most {1 + TARGET_OVERHEAD}"
    )
    return statistics.median(ratios) - 1


def seconds_of(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def start_up(command: str, rounds: int) -> float:
    seconds_of("-m", "ireeharness", command)  # fills the cache
    pairs = [
        (seconds_of("-m", "ireeharness", command), seconds_of("-c", "import iree.runtime"))
        for _ in range(rounds)
    ]
    ours, peer = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"{command}: {ours:.2f} s, target at most {TARGET_SECONDS[command]}; "
        f"{ours / peer:.1f} times a Python that only imports iree.runtime"
    )
    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", default="gpt2-tiny", choices=["gpt2-tiny", "gpt2"])
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    slow = [c for c, target in TARGET_SECONDS.items() if start_up(c, given.rounds) > target]
    if overhead(given.workload, given.steps, given.rounds) > TARGET_OVERHEAD or slow:
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
