"""Whether `triage` names an op that was changed in IREE's copy of a model, and how soon.

python -m benchmarks.wrong_ops [--seed N] [--places N] [--from N] [--cold N] [MiniLM | gpt2-tiny]...

Each place is drawn from the ops with a float result, and drawn again if the reference says that the
change leaves the model's results as they were. The compiler is tests/culprits/planting.py. The peer
is one `run --no-probe` with the stock compiler, which compiles the model and makes its calls. For
both, the model is already imported or exported, and nothing else is in the cache. Places after the
first `--cold` find the reference's results there, as the program is the same for each. The peer
is timed anew before each of the cold places, and the others are held to the median of those times.
"""

import argparse
import random
import shutil
import statistics
import tempfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

from huggingface_hub import hf_hub_download
from iree.compiler import ir, passmanager

from benchmarks.timing import timed
from ireeharness.errors import CannotTest
from ireeharness.frontends.load import load
from ireeharness.host import cache
from ireeharness.reference.choice import reference_for
from ireeharness.trials import judge
from ireeharness.workload import Results, Workload, saving
from ireeharness.workload.compare import compare
from ireeharness.workload.options import WorkloadOptions
from tests.culprits import planting

TARGET_SHARE, TARGET_RATIO = 0.95, 10
FILE = "planted.py"
NOT_CHANGED = ("Constant", "constant", "barrier", "global", "torch_c.")


def numbered(workload: Workload) -> tuple[str, list[str]]:
    """The program with the ops that can be changed at `planted.py:1` and on, and their names."""
    with ir.Context():
        module = ir.Module.parse(workload.program.read_text())
        inliner = 'builtin.module(inline{default-pipeline=""},symbol-dce)'
        passmanager.PassManager.parse(inliner).run(module.operation)
        function = ir.SymbolTable(module.operation)[workload.calls[0].function]
        ops = [view.operation for view in function.regions[0].blocks[0].operations]
        ops = [op for op in ops if len(op.results) == 1 and "f32" in str(op.result.type)]
        ops = [op for op in ops if not any(word in planting.name_of(op) for word in NOT_CHANGED)]
        for line, op in enumerate(ops, 1):
            op.location = ir.Location.file(FILE, line, 1)
        return module.operation.get_asm(enable_debug_info=True), list(map(planting.name_of, ops))


def mark(line: int) -> str:
    return f'"{FILE}":{line}:'


def on_reference(workload: Workload, text: str) -> Results:
    program = cache.store("program", "model.mlir", text.encode())
    return reference_for(program).results(replace(workload, program=program))


def matters(workload: Workload, right: Results, text: str, line: int, op: str) -> bool:
    try:
        changed = on_reference(workload, planting.changed(text, mark(line), op))
    except CannotTest:
        return False
    return any(
        compare(ours, theirs, tolerance=judge.tolerance(workload, ours.dtype, computed=True))
        for call in right
        for ours, theirs in zip(changed[call], right[call], strict=True)
    )


def save(workload: Workload, text: str, folder: Path) -> Path:
    parameters: dict[str, list[str]] = {}
    for scope, path in workload.parameters:
        parameters.setdefault(scope, []).append(str(path))
    (program := folder / "model.mlir").write_text(text)
    saved = saving.describe(replace(workload, program=program), saving.Folder(folder), parameters)
    (file := folder / "model.toml").write_text(saving.render(saved))
    return file


def measure(name: str, workload: Workload, given: argparse.Namespace, folder: Path) -> bool:
    text, ops = numbered(workload)
    right, file = on_reference(workload, text), save(workload, text, folder)
    shuffled = random.Random(given.seed).sample(list(enumerate(ops, 1)), len(ops))
    drawn = (place for place in shuffled if matters(workload, right, text, *place))
    named, ratios, peers = 0, [], []
    for line, op in islice(drawn, given.first, given.first + given.places):
        if is_cold := len(ratios) < given.cold:
            shutil.rmtree(folder / "cache", ignore_errors=True)
            peers.append(timed("run", file, "--no-probe", cache=folder / f"peer{line}")[0])
        once = peers[-1] if is_cold else statistics.median(peers)
        compiler = planting.compiler(folder, mark(line), op)
        seconds, report = timed("triage", file, f"--compiler={compiler}", cache=folder / "cache")
        verdict = report["verdict"]
        culprit = verdict["culprit"] or {}
        found = (culprit.get("op"), verdict["source"], culprit.get("group"))
        hit = found == (op, f"{FILE}:{line}", None)
        named, ratios = named + hit, [*ratios, seconds / once]
        print(
            f"{name} {line:4} {op:28} {seconds:4.0f} s, {ratios[-1]:4.1f}x {once:.0f} s",
            "(cold):" if is_cold else "(warm):",
            "named" if hit else f"MISSED: {verdict['source']}: {verdict['summary']}",
            flush=True,
        )
    cold = statistics.median(ratios[: given.cold])
    print(
        f"{name}: {named} of {len(ratios)} named; {cold:.1f}x one compile and run "
        f"({statistics.median(peers):.0f} s) from an empty cache, and {max(ratios):.1f}x at most"
    )
    return named >= TARGET_SHARE * len(ratios) and max(ratios) <= TARGET_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["MiniLM", "gpt2-tiny"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--places", type=int, default=20)
    parser.add_argument("--from", type=int, default=0, dest="first", help="skip so many places")
    parser.add_argument("--cold", type=int, default=20, help="places that get an empty cache")
    given = parser.parse_args()
    if given.cold < 1:
        parser.error("--cold must be at least 1")
    met = True
    for name in given.models:
        is_onnx = name == "MiniLM"
        source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx") if is_onnx else name
        workload = load(source, WorkloadOptions(brief=True))
        with tempfile.TemporaryDirectory() as folder:
            met &= measure(name, workload, given, Path(folder))
    if not met:
        raise SystemExit(f"That misses the target: {TARGET_SHARE:.0%}, within {TARGET_RATIO}x.")


if __name__ == "__main__":
    main()
