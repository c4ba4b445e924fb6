"""Trials a second of `stress --no-chaos`, against a shell loop over iree-run-module.

python benchmarks/stress_speed.py [--rounds N] [--seconds S]

Both run the same module on the same inputs, and check each result. They take turns, and `stress`
is timed as a whole command: with its start, its fresh processes and its retry of a failure.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

from ireeharness.engines.select import prepare
from ireeharness.frontends.load import load
from ireeharness.results import Lane, Limits
from ireeharness.workload.options import WorkloadOptions

TARGET = 50
PROGRAM = Path(__file__).parent.parent / "tests/cases/latent-scatter-race.mlir"
INPUTS = ("4xi32=0", "256x1xi32=2", "256xi32=1")
EXPECTED = "4xi32=0 0 256 0"
VALUES = [*(f"--input={value}" for value in INPUTS), f"--expected_output={EXPECTED}"]
SHELL_TRIALS = 300


def shell_rate() -> float:
    setting = prepare(load(PROGRAM, WorkloadOptions(inputs=INPUTS)), Lane(), Limits())
    tool = str(setting.runtime_release.tool("iree-run-module"))
    once = shlex.join([tool, f"--module={setting.modules[0]}", "--device=local-task", *VALUES])
    loop = f"for _ in $(seq {SHELL_TRIALS}); do {once}; done"
    began = time.monotonic()
    output = subprocess.run(["sh", "-c", loop], capture_output=True, text=True).stdout
    seconds = time.monotonic() - began
    if output.count("EXEC @main") != SHELL_TRIALS:
        raise SystemExit(f"The loop did not run: {once}")
    return SHELL_TRIALS / seconds


def stress_rate(seconds: float) -> float:
    options = ["--no-chaos", f"--duration={seconds}", "--json=-"]
    command = [sys.executable, "-m", "ireeharness", "stress", str(PROGRAM), *VALUES, *options]
    began = time.monotonic()
    report = json.loads(subprocess.run(command, capture_output=True).stdout)
    return int(report["stress"]["trials"]) / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15)
    given = parser.parse_args()
    ratios = []
    for _ in range(given.rounds):
        shell, ours = shell_rate(), stress_rate(given.seconds)
        ratios.append(ours / shell)
        print(
            f"shell loop {shell:7,.0f} trials/s   stress {ours:7,.0f} trials/s {ratios[-1]:6.1f}x"
        )
    print(f"median {statistics.median(ratios):.1f}x  (target {TARGET}x)")


if __name__ == "__main__":
    main()
