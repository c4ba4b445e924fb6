"""The time of a GPT-2 training step on local-task, over that of plain JAX on XLA.

python -m benchmarks.gpt2_step [--model NAME] [--rounds N]

The peer is `plain_gpt2.py`: `jax.value_and_grad`, optax's Adafactor and donated state. It runs once
as a JAX user would start it, to which the target applies, and once with the malloc settings that
the harness gives IREE for this model. IREE runs through the harness, as for `ireeharness run gpt2`.
The three take turns, so that a busy machine slows them alike. A step of IREE's is timed from one
loss to the next, since a call may return before its update has ended. Each figure is a median over
the steps, less the first two of a process, which fault its memory in.
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

from ireeharness.models.gpt2 import checkpoint, hub
from safetensors.numpy import load_file

from ireeharness.engines.select import prepare
from ireeharness.frontends import builtins
from ireeharness.results import Lane, LaneResult, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Workload
from ireeharness.workload.spec import BuiltinOptions

TARGET_RATIO, TARGET_BYTES, TARGET_ERROR = 0.85, 3e9, 1e-2
STEPS, WARM_UP, LEARNING_RATE = 5, 2, 3e-4


@functools.cache
def trainer(model: str):
    from benchmarks.plain_gpt2 import Trainer

    origin = checkpoint.read(hub.locate(model))
    saved = load_file(origin.weights)
    weights = {name: saved[origin.prefix + name] for name in origin.config.shapes()}
    return Trainer(origin.config, weights, LEARNING_RATE)


def peer_steps(model: str, batch: list, steps: int) -> tuple[list[float], list[float]]:
    """The losses and the seconds of its next steps."""
    peer, losses, ends = trainer(model), [], [time.perf_counter()]
    for _ in range(steps):
        losses.append(peer.step(*batch))
        ends.append(time.perf_counter())
    return losses, [b - a for a, b in pairwise(ends)]


def our_steps(workload: Workload) -> tuple[LaneResult, list[float]]:
    ends: list[float] = []
    ran = run_lane(workload, Lane(), Limits(), on_call=lambda *_: ends.append(time.perf_counter()))
    if ran.result.status != "pass":
        raise SystemExit(f"The lane did not pass: {ran.result.reason or ran.result.findings}")
    return ran.result, [b - a for a, b in pairwise(ends[WARM_UP - 1 :])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()

    options = BuiltinOptions(
        model=given.model, steps=STEPS, learning_rate=LEARNING_RATE, brief=True
    )
    workload = builtins.load("gpt2", options)
    job = given.model, [value.array for value in workload.calls[0].inputs]
    spawn, memory = multiprocessing.get_context("spawn"), 0
    seconds: dict[str, list[float]] = {"IREE": [], "XLA": [], "XLA, with that malloc": []}
    with ProcessPoolExecutor(1, spawn) as plain, ProcessPoolExecutor(1, spawn) as tuned:
        peer_losses, _ = plain.submit(peer_steps, *job, STEPS).result()
        os.environ.update(prepare(workload, Lane(), Limits()).environment)
        tuned.submit(peer_steps, *job, STEPS).result()
        for _ in range(given.rounds):
            result, ours = our_steps(workload)
            memory = max(memory, result.peak_memory or 0)
            theirs = [p.submit(peer_steps, *job, len(ours)).result()[1] for p in (plain, tuned)]
            for times, more in zip(seconds.values(), [ours, *theirs], strict=True):
                times += more

    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, times in seconds.items():
        print(
            f"{name:22} {medians[name]:.3f} s a step ({min(times):.3f} to {max(times):.3f}); "
            f"IREE over it {medians['IREE'] / medians[name]:.2f}"
        )
    ratio = medians["IREE"] / medians["XLA"]
    pairs = zip(result.losses, peer_losses, strict=True)
    error = max(float("inf") if loss is None else abs(loss - due) for loss, due in pairs)
    print(f"ratio {ratio:.2f}, target at most {TARGET_RATIO}")
    print(f"peak memory {memory / 1e9:.2f} GB, target at most {TARGET_BYTES / 1e9:g}")
    print(f"the first {STEPS} losses are within {error:.1e} of XLA's, target {TARGET_ERROR:g}")
    if ratio > TARGET_RATIO or memory > TARGET_BYTES or error > TARGET_ERROR:
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
