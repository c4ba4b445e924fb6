"""How much the flight recorder and each sanitizer lane slow a step down.

python benchmarks/sanitizers.py [--workload gpt2] [--driver local-sync] [--rounds N] [--steps N]

The lanes take turns, so that a busy machine slows them alike. Each figure is the median, over the
rounds, of a lane's median step over that of a plain lane without the probe.
"""

import argparse
import os
import statistics
from contextlib import ExitStack

from ireeharness.engines.base import Runner
from ireeharness.engines.select import open_lane
from ireeharness.frontends import builtins
from ireeharness.results import Lane, Limits
from ireeharness.workload import Workload
from ireeharness.workload.spec import BuiltinOptions

TARGETS = {"gpt2-tiny": 5.0, "gpt2": 15.0}
RECORDER_TARGET = 1.05


def step_seconds(workload: Workload, runner: Runner) -> float:
    """Leaves out the first step, which touches fresh pages and, under asan, runs twice."""
    trial = runner.trial()
    if trial.findings or trial.skipped:
        raise SystemExit(trial.skipped or trial.findings[0].message)
    steps = [s for call, s in trial.seconds.items() if workload.calls[call].role == "step"]
    return statistics.median(steps[1:] or steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", default="gpt2-tiny", choices=builtins.NAMES)
    parser.add_argument("--driver", default="local-task")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--steps", type=int, default=20)
    given = parser.parse_args()

    workload = builtins.load(given.workload, BuiltinOptions(steps=given.steps, brief=True))
    lanes = {
        "no probe": Lane(driver=given.driver, probe=False),
        "recorder": Lane(driver=given.driver),
        "asan": Lane(driver=given.driver, sanitizer="asan"),
        "tsan": Lane(driver=given.driver, sanitizer="tsan"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in lanes}
    with ExitStack() as stack:
        runners = {
            name: stack.enter_context(open_lane(workload, lane, Limits()))
            for name, lane in lanes.items()
        }
        for _ in range(given.rounds):
            for name, runner in runners.items():
                seconds[name].append(step_seconds(workload, runner))

    print(f"{given.workload} on {given.driver}, {os.cpu_count()} cores")
    most = TARGETS.get(given.workload)
    targets = {"recorder": RECORDER_TARGET, "asan": most, "tsan": most}
    for name, times in seconds.items():
        ratio = statistics.median(
            t / base for t, base in zip(times, seconds["no probe"], strict=True)
        )
        target = f"  (target {targets[name]:g}x)" if targets.get(name) else ""
        print(f"{name:<9} {statistics.median(times) * 1e3:9.2f} ms a step {ratio:7.2f}x{target}")


if __name__ == "__main__":
    main()
