"""The time of a GPT-2 training step on local-task, over that of the same step on XLA.

python benchmarks/gpt2_step.py [--model NAME] [--rounds N]

The two take turns, so that a busy machine slows them alike. IREE runs through the harness, as for
`ireeharness run gpt2`; XLA runs the same JAX function in this process, with its state donated.
Each figure is a median over the steps, less the first two of a process, which fault its memory in.
"""

import argparse
import statistics
import time

import msgspec
from ireeharness.models.gpt2 import checkpoint, hub, program

from ireeharness.export.interpreter import Interpreter
from ireeharness.frontends import builtins
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Value
from ireeharness.workload.spec import BuiltinOptions

TARGET_RATIO = 1.25
TARGET_BYTES = 3e9
STEPS, WARM_UP = 5, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()

    workload = builtins.load("gpt2", BuiltinOptions(model=given.model, steps=STEPS, brief=True))
    inputs = [value.array for value in workload.calls[0].inputs if isinstance(value, Value)]
    origin = checkpoint.read(hub.locate(given.model))
    module = program.build(msgspec.to_builtins(origin.config), origin.prefix, *inputs[0].shape)
    peer = Interpreter(module, workload.parameters)
    peer_losses = [float(peer.call("finetune", inputs)[0]) for _ in range(STEPS)]

    ours: list[float] = []
    theirs: list[float] = []
    memory = 0
    for _ in range(given.rounds):
        result = run_lane(workload, Lane(driver="local-task"), Limits()).result
        if result.status != "pass":
            raise SystemExit(f"The lane did not pass: {result.reason or result.findings}")
        ours += result.step_seconds[WARM_UP:]
        memory = max(memory, result.peak_memory or 0)
        for _ in range(STEPS - WARM_UP):
            start = time.perf_counter()
            peer.call("finetune", inputs)
            theirs.append(time.perf_counter() - start)

    for name, seconds in (("IREE", ours), ("XLA", theirs)):
        middle = statistics.median(seconds)
        print(f"{name:4} {middle:.3f} s a step ({min(seconds):.3f} to {max(seconds):.3f})")
    ratio = statistics.median(ours) / statistics.median(theirs)
    pairs = zip(result.losses, peer_losses, strict=True)
    error = max(float("inf") if loss is None else abs(loss - due) for loss, due in pairs)
    print(f"ratio {ratio:.2f}, target at most {TARGET_RATIO}")
    print(f"peak memory {memory / 1e9:.2f} GB, target at most {TARGET_BYTES / 1e9:g}")
    print(f"the first {STEPS} losses are within {error:.1e} of XLA's")
    if ratio > TARGET_RATIO or memory > TARGET_BYTES:
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
