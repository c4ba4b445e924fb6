"""The time of one small call through our extension, over that through `iree.runtime`.

python benchmarks/embedded_call.py RUNTIME [--rounds N]

RUNTIME is a plain IREE runtime, as for `--runtime`. Both sides run the same module in this process
and take turns, so that a busy machine slows them alike. Each figure is a median over the rounds.
"""

import argparse
import statistics
import timeit
from collections.abc import Callable

import iree.runtime as rt
import numpy as np

from ireeharness.compiler.compile import compile_workload
from ireeharness.engines.embedded import build, runtimes
from ireeharness.engines.embedded.session import Session as EmbeddedSession
from ireeharness.engines.worker.session import Setup
from ireeharness.host import cache
from ireeharness.results import Lane, Limits
from ireeharness.workload import Call, Value, Workload
from ireeharness.workload.binding import BoundCall, bind

TARGET = 1.0
CALLS = 500
PROGRAM = b"""func.func @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
INPUT = Value.of(np.arange(4, dtype=np.float32))


Measures = dict[str, Callable[[], object]]


def embedded(session: EmbeddedSession, call: BoundCall) -> Measures:
    def round_trip() -> np.ndarray:
        return session.download(session.call(call, [session.upload(INPUT)])[0]).array

    session.reset()
    arguments = [session.upload(INPUT)]
    return {"call alone": lambda: session.call(call, arguments), "array to array": round_trip}


def bare(module: str) -> Measures:
    """A call alone is `VmContext.invoke`, the fastest way that `iree.runtime` has."""
    config = rt.Config("local-sync")
    loaded = rt.VmModule.mmap(config.vm_instance, module)
    context = rt.SystemContext([*config.default_vm_modules, loaded], config)
    function, twice = loaded.lookup_function("twice"), context.modules.module.twice
    view = rt.asdevicearray(config.device, INPUT.array)._buffer_view
    invoke = context.vm_context.invoke

    def call() -> object:
        inputs, outputs = rt.VmVariantList(1), rt.VmVariantList(1)
        inputs.push_ref(view)
        invoke(function, inputs, outputs)
        return outputs.get_as_ref(0)

    return {"call alone": call, "array to array": lambda: twice(INPUT.array).to_host()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime")
    parser.add_argument("--rounds", type=int, default=31)
    given = parser.parse_args()

    extension = build.prepare(runtimes.require(given.runtime, "plain")).extension
    program = cache.store("benchmark", "twice.mlir", PROGRAM)
    workload = Workload("twice", program, (Call("twice", (INPUT,)),))
    compiled = compile_workload(workload, Lane(probe=False), Limits())
    (call,) = bind(workload, compiled.contents)
    modules = tuple(map(str, compiled.modules))

    # local-sync, since local-task's wake-ups would drown what the bindings cost.
    ours = EmbeddedSession(Setup("local-sync", (), modules, (), str(extension)))
    sides = embedded(ours, call), bare(modules[0])
    if any(side["array to array"]().tolist() != [0, 2, 4, 6] for side in sides):
        raise SystemExit("A result is wrong.")
    for name in sides[0]:
        rounds = [
            [timeit.timeit(side[name], number=CALLS) / CALLS * 1e6 for side in sides]
            for _ in range(given.rounds)
        ]
        own, wheel = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(mine / theirs for mine, theirs in rounds)
        print(
            f"{name:15} embedded {own:5.1f} us   iree.runtime {wheel:5.1f} us   "
            f"ratio {ratio:.2f} ({'meets' if ratio <= TARGET else 'misses'} {TARGET})"
        )
    del sides
    ours.close()


if __name__ == "__main__":
    main()
