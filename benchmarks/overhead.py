"""What the harness adds to bare `iree.runtime` calls, and how fast it starts.

python benchmarks/overhead.py [--workload NAME] [--driver NAME] [--steps N] [--rounds N]

The harness and a bare loop take turns at the same steps of the same module, each in a process that
has done them once before. Both upload each step's inputs and read its loss. A turn is timed from
its first loss to its last. The harness's are taken from outside, so that they include the flight
recorder, the socket and the watchdog. Start-up times are those of whole commands on a warm cache.
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from ireeharness.engines.base import Runner
from ireeharness.engines.select import open_lane
from ireeharness.frontends.load import load
from ireeharness.results import Lane, Limits
from ireeharness.workload.options import WorkloadOptions

TARGET_OVERHEAD = 0.05
TARGET_SECONDS = {"--help": 0.3, "run": 2.0}


def mean_step(arrivals: list[float]) -> float:
    return (arrivals[-1] - arrivals[0]) / (len(arrivals) - 1)


def bare_turn(module: str, parameters: tuple, driver: str, inputs: list, steps: int) -> float:
    """The seconds of a step, in a program that uses only `iree.runtime`."""
    import iree.runtime as rt

    config, modules = bare_modules(module, parameters, driver)
    finetune, arrivals = rt.load_vm_modules(*modules, config=config)[-1].finetune, []
    for _ in range(steps):
        float(finetune(*inputs).to_host())
        arrivals.append(time.perf_counter())
    return mean_step(arrivals)


@functools.cache
def bare_modules(module: str, parameters: tuple, driver: str) -> tuple:
    import iree.runtime as rt

    config = rt.Config(driver)
    providers = []
    for scope, path in parameters:
        index = rt.ParameterIndex()
        index.load(str(path))
        providers.append(index.create_provider(scope=scope))
    return config, [
        rt.create_io_parameters_module(config.vm_instance, *providers),
        rt.create_hal_module(config.vm_instance, config.device),
        rt.VmModule.mmap(config.vm_instance, module),
    ]


def our_turn(runner: Runner) -> float:
    arrivals: list[float] = []
    trial = runner.trial(on_call=lambda *_: arrivals.append(time.perf_counter()))
    if trial.findings or trial.skipped:
        raise SystemExit(f"The lane did not pass: {trial.skipped or trial.findings}")
    return mean_step(arrivals)


def overhead(name: str, driver: str, steps: int, rounds: int) -> float:
    workload = load(name, WorkloadOptions(steps=steps, brief=True))
    inputs = [value.array for value in workload.calls[0].inputs]
    with open_lane(workload, Lane(driver=driver), Limits()) as runner:
        os.environ.update(runner.setting.environment)  # the peer gets the same malloc settings
        job = (str(runner.setting.modules[-1]), workload.parameters, driver, inputs, steps)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            turns = [
                (our_turn(runner), pool.submit(bare_turn, *job).result()) for _ in range(rounds + 1)
            ]
    ours, theirs = zip(*turns[1:], strict=True)
    ratios = sorted(a / b for a, b in zip(ours, theirs, strict=True))
    print(
        f"{name} on {driver}: {statistics.median(ours) * 1e3:.3f} ms a step, against "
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
    parser.add_argument("--driver", default="local-task", choices=["local-task", "local-sync"])
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=41)
    given = parser.parse_args()
    slow = [c for c, target in TARGET_SECONDS.items() if start_up(c, given.rounds) > target]
    if overhead(given.workload, given.driver, given.steps, given.rounds) > TARGET_OVERHEAD or slow:
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
