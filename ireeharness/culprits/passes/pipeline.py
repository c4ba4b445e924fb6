"""Works out a pipeline for iree-opt from the passes that iree-compile was seen to run.

No flag prints a whole pipeline: some passes build theirs as they run, and newer releases hide those
of functions in an adaptor. The headers of `--mlir-print-ir-*` show every pass, though. Such a
pipeline is a reconstruction, so whoever uses it must first check that it still shows the fault.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from ireeharness.culprits.compiling.trace import Position, Trace

MODULE = "builtin.module"

_AFTER = re.compile(r"// -----// IR Dump After .+?(?:: | \()([\w-]+)[{) ]")
# Options that stand for an object in memory. Left out, each takes the usual one.
_UNSPELLABLE = re.compile(r"\b(?:target-registry=\w*|[\w-]+=opaque)")

# The passes that do nothing but run others.
_RUNS_OTHERS = re.compile(
    r"pipeline-adaptor|fixed-point-iterator|auto-input-conversion|(configure|translate)-.*executable"
)
_RUNS_A_STRATEGY = re.compile(r"lower-executable-target")

_PARENTS = {
    "hal.executable.variant": "hal.executable",
    "vm.func": "vm.module",
    "vm.initializer": "vm.module",
}

Options = Mapping[tuple[str, str], Sequence[str]]
"""By a pass and the op that it runs on: the options of its first run, its second, and so on."""


@dataclass
class Run:
    """One pass on one op, and the passes that it ran in turn."""

    name: str
    options: str
    """Only recent releases print them."""
    op: str
    symbol: str
    inner: list["Run"] = field(default_factory=list)


class Step(NamedTuple):
    """One pass of a pipeline. It runs on every op that `path` leads to from the top module."""

    name: str
    options: str
    path: tuple[str, ...]


def read_runs(log: str) -> list[Run]:
    """From what `--mlir-print-ir-before-all --mlir-print-ir-after-all` print in one thread."""
    trace, positions = Trace(), list[Position]()
    for line in log.encode(errors="replace").splitlines():
        trace.read(line)
        if trace.begun > len(positions) and trace.position:
            positions.append(trace.position)
    top, runs = list[Run](), list[Run]()
    for *outer, seen in (position.runs for position in positions):
        op = MODULE if seen.op == "module" else seen.op
        runs.append(Run(seen.name, seen.options[1:-1], op, seen.symbol))
        (runs[outer[-1].number].inner if outer else top).append(runs[-1])
    return top


def read_changing(log: str) -> set[str]:
    """The passes in what `--mlir-print-ir-after-change` prints."""
    return set(_AFTER.findall(log))


def read_options(pipeline: str) -> Options:
    """From a pipeline as MLIR prints it."""
    options: dict[tuple[str, str], list[str]] = {}
    ops, at = [MODULE], 0
    tokens = re.compile(r"([\w.-]+)([({]?)|\)")
    while token := tokens.search(pipeline, at):
        at = token.end()
        if not token[1]:
            ops = ops[:-1] or ops
        elif token[2] == "(":
            ops.append(token[1])
        elif token[2] and _RUNS_OTHERS.search(token[1]):
            continue  # its options may hold a pipeline
        else:
            end = _closing_brace(pipeline, at) if token[2] else at
            options.setdefault((token[1], ops[-1]), []).append(pipeline[at:end])
            at = end
    return options


def steps_of(runs: Sequence[Run], opens_strategies: bool) -> list[Step]:
    """With `opens_strategies`, the passes that lower a kernel are steps too, where every kernel
    had the same ones.
    """

    def steps(passes: Sequence[list[Run]], path: tuple[str, ...]) -> Iterator[Step]:
        for alike in passes:
            run = alike[0]
            place = (*path, *_route(path[-1] if path else MODULE, run.op))
            opens = _RUNS_OTHERS.search(run.name) or (
                opens_strategies and _RUNS_A_STRATEGY.search(run.name)
            )
            if opens and (inner := _shared_inner(alike)) is not None:
                yield from steps(inner, place)
            else:
                yield Step(run.name, run.options, place)

    return list(steps(list(_by_pass(runs, MODULE)), ()))


def with_options(steps: Sequence[Step], known: Options) -> list[Step]:
    """Fills in those that the headers lacked. A pass that is not in `known` gets its defaults."""
    seen, filled = Counter[tuple[str, str]](), []
    for step in steps:
        key = step.name, step.path[-1] if step.path else MODULE
        listed = known.get(key) or [""]
        options = listed[min(seen[key], len(listed) - 1)]
        seen[key] += 1
        filled.append(step._replace(options=step.options or options))
    return filled


def spell(steps: Sequence[Step]) -> str:
    """As `--pass-pipeline` takes it."""

    def inside(steps: Sequence[Step], depth: int) -> Iterator[str]:
        for op, group in groupby(steps, lambda step: step.path[depth : depth + 1]):
            if op:
                yield f"{op[0]}({','.join(inside(list(group), depth + 1))})"
                continue
            for step in group:
                options = _UNSPELLABLE.sub("", step.options).strip()
                yield f"{step.name}{{{options}}}" if options else step.name

    return f"{MODULE}({','.join(inside(steps, 0))})"


def _by_pass(runs: Sequence[Run], outer: str) -> Iterator[list[Run]]:
    """A nested pipeline is run on one op after another. Yields each pass once, as all its runs."""
    for is_alone, block in groupby(runs, lambda run: run.op in (outer, MODULE, "vm.module")):
        if is_alone:
            yield from ([run] for run in block)
            continue
        by_op: dict[str, dict[str, list[Run]]] = {}
        for run in block:
            by_op.setdefault(run.op, {}).setdefault(run.symbol, []).append(run)
        for op, by_symbol in by_op.items():
            lists = list(by_symbol.values())
            if op.endswith((".initializer", ".variant")):  # no name tells one from the next
                lists = [_one_period(runs) for runs in lists]
            longest = max(lists, key=len)
            for index, run in enumerate(longest):
                yield [own[index] for own in lists if _names(own[index : index + 1]) == [run.name]]


def _shared_inner(alike: Sequence[Run]) -> list[list[Run]] | None:
    """The passes that these runs of one pass ran in turn. `None` unless each ran the same ones."""
    each = [list(_by_pass(run.inner, run.op)) for run in alike if run.inner]
    if len({tuple((runs[0].name, runs[0].op) for runs in passes) for passes in each}) > 1:
        return None
    return [[run for runs in same for run in runs] for same in zip(*each, strict=True)]


def _names(runs: Sequence[Run]) -> list[str]:
    return [run.name for run in runs]


def _one_period(runs: list[Run]) -> list[Run]:
    names = _names(runs)
    periods = (n for n in range(1, len(names) + 1) if names == names[:n] * (len(names) // n))
    return runs[: next(periods)]


def _route(outer: str, op: str) -> tuple[str, ...]:
    """The ops from inside `outer` down to `op`."""
    if op == outer:
        return ()
    variant = "hal.executable.variant"
    if op == MODULE:
        return (*_route(outer, variant), op) if outer.startswith("hal.executable") else (op,)
    return *_route(outer, _PARENTS.get(op, MODULE)), op


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    return len(text)
