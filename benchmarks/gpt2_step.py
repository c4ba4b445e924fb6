"""The time of a GPT-2 training step on local-task, over that of plain JAX on XLA.

python -m benchmarks.gpt2_step [--model NAME] [--rounds N]

The two take turns, so that a busy machine slows them alike. IREE runs through the harness, as for
`ireeharness run gpt2`. The peer is `plain_gpt2.py`, in this process: `jax.value_and_grad`, optax's
Adafactor and donated state. A step of IREE's is timed from one loss to the next, since a call may
return before its update has ended. Each figure is a median over the steps, less the first two of
a process, which fault its memory in.
"""

import argparse
import statistics
import time
from itertools import pairwise

from ireeharness.models.gpt2 import checkpoint, hub
from safetensors.numpy import load_file

from benchmarks.plain_gpt2 import Trainer
from ireeharness.frontends import builtins
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload.spec import BuiltinOptions

TARGET_RATIO, TARGET_BYTES, TARGET_ERROR = 0.85, 3e9, 1e-2
STEPS, WARM_UP, LEARNING_RATE = 5, 2, 3e-4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()

    options = BuiltinOptions(
        model=given.model, steps=STEPS, learning_rate=LEARNING_RATE, brief=True
    )
    workload = builtins.load("gpt2", options)
    batch = [value.array for value in workload.calls[0].inputs]
    origin = checkpoint.read(hub.locate(given.model))
    saved = load_file(origin.weights)
    weights = {name: saved[origin.prefix + name] for name in origin.config.shapes()}
    peer = Trainer(origin.config, weights, LEARNING_RATE)
    peer_losses = [peer.step(*batch) for _ in range(STEPS)]

    ours: list[float] = []
    theirs: list[float] = []
    memory = 0
    for _ in range(given.rounds):
        arrivals: list[float] = []
        result = run_lane(
            workload,
            Lane(),
            Limits(),
            on_call=lambda *_, to=arrivals: to.append(time.perf_counter()),
        ).result
        if result.status != "pass":
            raise SystemExit(f"The lane did not pass: {result.reason or result.findings}")
        ours += [b - a for a, b in pairwise(arrivals[WARM_UP - 1 :])]
        memory = max(memory, result.peak_memory or 0)
        for _ in range(STEPS - WARM_UP):
            start = time.perf_counter()
            peer.step(*batch)
            theirs.append(time.perf_counter() - start)

    for name, seconds in (("IREE", ours), ("XLA", theirs)):
        middle = statistics.median(seconds)
        print(f"{name:4} {middle:.3f} s a step ({min(seconds):.3f} to {max(seconds):.3f})")
    ratio = statistics.median(ours) / statistics.median(theirs)
    pairs = zip(result.losses, peer_losses, strict=True)
    error = max(float("inf") if loss is None else abs(loss - due) for loss, due in pairs)
    print(f"ratio {ratio:.2f}, target at most {TARGET_RATIO}")
    print(f"peak memory {memory / 1e9:.2f} GB, target at most {TARGET_BYTES / 1e9:g}")
    print(f"the first {STEPS} losses are within {error:.1e} of XLA's, target {TARGET_ERROR:g}")
    if ratio > TARGET_RATIO or memory > TARGET_BYTES or error > TARGET_ERROR:
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
