"""Whether `triage` names an op that was changed in IREE's copy of a model, and how soon.

python -m benchmarks.wrong_ops [--seed N] [--places N] [--from N] [MiniLM | gpt2-tiny]...

Each place is drawn from the ops with a float result, and drawn again if the reference says that the
change leaves the model's results as they were. The compiler is tests/culprits/planting.py. The peer
is one `run` with that compiler, which compiles the model and makes its calls. For both, the model
is already imported or exported, and nothing else is in the cache.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from huggingface_hub import hf_hub_download
from iree.compiler import ir, passmanager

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
MARK = "planted.py"
NOT_CHANGED = ("Constant", "constant", "barrier", "global", "torch_c.")


def places(workload: Workload, seed: int) -> Iterator[tuple[str, str]]:
    """An op's name, and the program in which that op alone has the line `planted.py:1`."""
    with ir.Context():
        module = ir.Module.parse(workload.program.read_text())
        inliner = 'builtin.module(inline{default-pipeline=""},symbol-dce)'
        passmanager.PassManager.parse(inliner).run(module.operation)
        function = ir.SymbolTable(module.operation)[workload.calls[0].function]
        ops = [view.operation for view in function.regions[0].blocks[0].operations]
        ops = [op for op in ops if len(op.results) == 1 and "f32" in str(op.result.type)]
        ops = [op for op in ops if not any(word in planting.name_of(op) for word in NOT_CHANGED)]
        for op in random.Random(seed).sample(ops, len(ops)):
            own, op.location = op.location, ir.Location.file(MARK, 1, 1)
            yield planting.name_of(op), module.operation.get_asm(enable_debug_info=True)
            op.location = own


def on_reference(workload: Workload, text: str) -> Results:
    program = cache.store("program", "model.mlir", text.encode())
    return reference_for(program).results(replace(workload, program=program))


def matters(workload: Workload, right: Results, text: str, op: str) -> bool:
    try:
        changed = on_reference(workload, planting.changed(text, MARK, op))
    except CannotTest:
        return False
    return any(
        compare(ours, theirs, tolerance=judge.tolerance(workload, ours.dtype, computed=True))
        for call in right
        for ours, theirs in zip(changed[call], right[call], strict=True)
    )


def timed(command: str, file: Path, compiler: Path) -> tuple[float, dict]:
    with tempfile.TemporaryDirectory() as folder:
        argv = [sys.executable, "-m", "ireeharness", command, file, f"--compiler={compiler}"]
        env, began = {**os.environ, "IREEHARNESS_CACHE": folder}, time.monotonic()
        done = subprocess.run([*argv, "--json=-"], env=env, capture_output=True, check=False)
        if not done.stdout:
            raise SystemExit(done.stderr.decode())
        return time.monotonic() - began, json.loads(done.stdout)


def measure(name: str, workload: Workload, seed: int, first: int, count: int) -> bool:
    right = on_reference(workload, workload.program.read_text())
    drawn = (pair for pair in places(workload, seed) if matters(workload, right, pair[1], pair[0]))
    parameters: dict[str, list[str]] = {}
    for scope, path in workload.parameters:
        parameters.setdefault(scope, []).append(str(path))
    named, ratios, once = 0, [], None
    for number, (op, text) in zip(range(first + count), drawn, strict=False):
        if number < first:
            continue
        folder = Path(tempfile.mkdtemp())
        (program := folder / "model.mlir").write_text(text)
        saved = saving.describe(
            replace(workload, program=program), saving.Folder(folder), parameters
        )
        (file := folder / "model.toml").write_text(saving.render(saved))
        compiler = planting.compiler(folder, MARK, op)
        once = once or timed("run", file, compiler)[0]
        seconds, report = timed("triage", file, compiler)
        verdict = report["verdict"]
        culprit = verdict["culprit"] or {}
        found = (culprit.get("op"), verdict["source"], culprit.get("group"))
        hit = found == (op, f"{MARK}:1", None)
        named, ratios = named + hit, [*ratios, seconds / once]
        outcome = "named" if hit else f"MISSED: {verdict['summary']} (kept in {folder})"
        print(
            f"{name} {number:2} {op:28} {seconds:4.0f} s, {ratios[-1]:4.1f}x: {outcome}", flush=True
        )
        if hit:
            shutil.rmtree(folder)
    print(
        f"{name}: {named} of {count} named; {statistics.median(ratios):.1f}x one compile and run "
        f"({once:.0f} s) in the median, and {max(ratios):.1f}x at most"
    )
    return named >= TARGET_SHARE * count and max(ratios) <= TARGET_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["MiniLM", "gpt2-tiny"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--places", type=int, default=20)
    parser.add_argument("--from", type=int, default=0, dest="first", help="skip so many places")
    given = parser.parse_args()
    met = True
    for name in given.models:
        is_onnx = name == "MiniLM"
        source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx") if is_onnx else name
        workload = load(source, WorkloadOptions(brief=True))
        met &= measure(name, workload, given.seed, given.first, given.places)
    if not met:
        raise SystemExit(f"That misses the target: {TARGET_SHARE:.0%}, within {TARGET_RATIO}x.")


if __name__ == "__main__":
    main()
