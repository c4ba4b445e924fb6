"""Runs a job on onnxruntime, as it is and in other arithmetic, and remembers the results."""

import functools
import pkgutil
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ireeharness.errors import CannotTest, InputRefused, MachineTrouble, UsageError
from ireeharness.host import cache, trouble
from ireeharness.reference.job import Arrays, Job, play
from ireeharness.reference.onnx_child import from_model
from ireeharness.reference.onnx_child.arithmetic import Arithmetic, Exact
from ireeharness.reference.onnx_child.graph import Graph, Node
from ireeharness.reference.onnx_child.held import Held, Origin
from ireeharness.reference.onnx_child.interpreter import Interpreter, Observer
from ireeharness.workload import NULL, Call, ResultOf, Results, Value
from ireeharness.workload.spec import Intermediate


class Run(NamedTuple):
    results: dict[int, Arrays]
    random: set[tuple[int, int]]
    """The calls and results that depend on a random op."""
    name: str
    """Of the engines that it took."""


class Bench:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._key = job.key()
        self._graphs: dict[tuple[str, bool], Graph] = {}

    @functools.cached_property
    def plain(self) -> Run:
        key, label = cache.key(self._key, "plain"), "onnxruntime's results"
        return cache.remember("references", key, label, lambda: self.run(Arithmetic()))

    def outcome(
        self, way: type[Arithmetic], demoted: Sequence[str], choice: int = 0, upgraded: bool = False
    ) -> dict[int, Arrays]:
        """The results in another arithmetic. There are none if the graph cannot run that way."""

        def run() -> dict[int, Arrays]:
            try:
                results = self.run(way(demoted, choice), upgraded).results
            except MachineTrouble:
                raise
            except CannotTest as error:
                trouble.require_none(trouble.Failure("onnxruntime", error.cause))
                return {}
            return self.job.trimmed(results)

        key = cache.key(self._key, way.__name__, list(demoted), choice, upgraded)
        return cache.remember("references", key, f"onnxruntime's results: {way.__name__}", run)

    def has(self, ops: Sequence[str]) -> bool:
        def within(graph: Graph) -> bool:
            return any(n.op in ops or any(map(within, n.bodies.values())) for n in graph.nodes)

        return any(within(self._graph(call.function)) for call in self.job.calls)

    def run(
        self, arithmetic: Arithmetic, upgraded: bool = False, observe: Observer | None = None
    ) -> Run:
        """`observe` sees the last call."""
        interpreter, random = Interpreter(arithmetic), set[tuple[int, int]]()
        # A graph has no state, so with --steps each call gives what the first gave.
        known: dict[object, list[Held]] = {}

        def invoke(index: int, call: Call, inputs: Arrays) -> Arrays:
            observer = observe if index == len(self.job.calls) - 1 else None
            drawn = [isinstance(g, ResultOf) and (g.call, g.index) in random for g in call.inputs]
            if observer or (call.function, call.inputs) not in known:
                graph = self._graph(call.function, upgraded)
                known[call.function, call.inputs] = interpreter.call(graph, inputs, drawn, observer)
            held = known[call.function, call.inputs]
            if not all(isinstance(result.data, np.ndarray) for result in held):
                raise CannotTest("onnxruntime cannot be compared on a result that is no tensor")
            random.update(
                (index, i) for i, result in enumerate(held) if Origin.RANDOM in result.origin
            )
            return [result.data for result in held]

        results = play(self.job.calls, invoke, self.job.stop_below)
        others = ", ".join(sorted(arithmetic.evaluated))
        name = f"onnxruntime (with onnx.reference for {others})" if others else "onnxruntime"
        return Run(results, random, name)

    def _graph(self, function: str, upgraded: bool = False) -> Graph:
        if (function, upgraded) not in self._graphs:
            model = self.job.model
            graph = from_model.read(model[0], upgraded) if model else self._from_mlir(function)
            self._graphs[function, upgraded] = graph
        return self._graphs[function, upgraded]

    def _from_mlir(self, name: str) -> Graph:
        from ireeharness.reference.onnx_child.from_mlir import Program  # it loads IREE's compiler

        main, name = Program(self.job.programs[-1], self.job.parameters), name.removeprefix("@")
        name = name or (main.functions[0] if len(main.functions) == 1 else "main")
        if name in main.functions:
            return main.graph(name)
        module, _, function = name.partition(".")
        for path in reversed(self.job.programs):
            program = Program(path, self.job.parameters)
            if program.name == module and function in program.functions:
                return program.graph(function)
        raise CannotTest(f"The program has no public function {name}")


def serve(function: str, job: Job, more: Sequence[object]) -> object:
    """The child's side of `OnnxReference`. `function` is one of this package's."""
    try:
        return pkgutil.resolve_name(f"{__package__}.{function}")(Bench(job), *more)
    except InputRefused as error:
        if error.source and error.source.startswith("-:"):
            error.source = f"{job.programs[-1]}{error.source[1:]}"
        raise


def results(bench: Bench) -> tuple[Results, str]:
    """With the name of those who computed them."""
    plain = bench.plain
    values = {
        call: [NULL if (call, i) in plain.random else Value.of(a) for i, a in enumerate(arrays)]
        for call, arrays in plain.results.items()
    }
    return values, plain.name


def exact(bench: Bench) -> dict[int, Arrays]:
    return bench.outcome(Exact, ())


def trace(bench: Bench) -> list[Intermediate]:
    """A tensor that depends on a random op is `NULL`. One of a type that IREE cannot pass, such
    as a 4-bit integer, is left out.
    """
    steps = []

    def observe(node: Node, result: Held) -> None:
        if isinstance(result.data, np.ndarray):
            with suppress(UsageError):
                value = NULL if Origin.RANDOM in result.origin else Value.of(result.data)
                steps.append(Intermediate(f"onnx.{node.op}", node.source, value))

    bench.run(Arithmetic(), observe=observe)
    return steps
