"""How well `triage` judges ONNX's own operator tests, with their expected outputs hidden.

python benchmarks/onnx_operators.py FOLDER [--right N] [--seed N] [--only REGEX] [--stage STAGE]

It first runs each test once, and sorts it by its expected outputs: IREE gets it right, gets it
wrong, or refuses it. One that misses the test's tolerance and meets the product's is `near`. It
then triages N of the right ones, all of the wrong ones and all that have a random op, given only
the model and its inputs. Each answer is added to a file in FOLDER, so a second run goes on where
the first stopped. To judge a test again, use --only with --again.
"""

import argparse
import json
import random
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node as operator_tests

from ireeharness import api
from ireeharness.commands.triage.evidence import Experiment
from ireeharness.frontends import onnx_file
from ireeharness.frontends.onnx_import.convert import convert
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Value, Workload, dtypes, values
from ireeharness.workload.compare import tolerance_of

TARGET_FOUND = 0.9
PATIENCE = 1.0
"""Seconds for the search for rare faults, which are not what this measures."""
RANDOM_OPS = re.compile(r'op_type: "(?:Random\w+|Bernoulli|Multinomial)"')
BLAMES_NOBODY = (None, "none", "input")

Answers = dict[str, dict[str, Any]]


def arrays(given: Sequence[Any]) -> list[np.ndarray]:
    return [
        numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else np.asarray(item)
        for item in given
    ]


def shuffled_tests(seed: int) -> list[Any]:
    warnings.simplefilter("ignore")
    np.random.seed(seed)  # the tests draw their inputs as they are collected
    tests = sorted(operator_tests.collect_testcases(None), key=lambda test: test.name)
    random.Random(seed).shuffle(tests)
    return tests


def model_of(test: Any, folder: Path) -> Path:
    folder = folder / "tests" / test.name
    folder.mkdir(parents=True, exist_ok=True)
    model = folder / "model.onnx"
    onnx.save(test.model, model)
    onnx_file.imported(model, convert)  # in this process, which saves a second for each test
    return model


def workload_of(test: Any, folder: Path) -> Workload:
    model, inputs = model_of(test, folder), []
    folder = model.parent
    for index, array in enumerate(arrays(test.data_sets[0][0])):
        value = Value.of(array)
        if value.dtype.startswith(dtypes.NOT_IN_NPY):
            (file := folder / f"{index}.bin").write_bytes(value.to_bytes())
            inputs.append(f"{value.type}=@{file}")
        else:
            values.write(value, file := folder / f"{index}.npy")
            inputs.append(f"@{file}")
    return api.load(model, api.WorkloadOptions(inputs=inputs))


def is_random(test: Any) -> bool:
    trains = test.name.startswith("test_training_dropout") and "zero_ratio" not in test.name
    return trains or bool(RANDOM_OPS.search(str(test.model.graph.node)))


def matches(actual: Value, due: np.ndarray, test: Any, loosely: bool = False) -> bool:
    """Within the test's tolerance or, `loosely`, the product's for that element type."""
    if actual.array.shape != due.shape:
        return False
    if not (tolerance := tolerance_of(actual.dtype)):
        return actual.array.astype(due.dtype).tobytes() == due.tobytes()
    wide = np.complex128 if due.dtype.kind == "c" else np.float64
    got, wanted = actual.array.astype(wide), due.astype(wide)
    least = tolerance if loosely else 0
    relative, absolute = max(test.rtol, least), max(test.atol, least)
    return bool(np.allclose(got, wanted, relative, absolute, equal_nan=True))


def classify(test: Any, folder: Path) -> dict[str, Any]:
    try:
        ran = run_lane(workload_of(test, folder), api.Lane(), api.Limits(timeout=30))
    except api.HarnessError as error:
        return {"class": "refused", "why": error.cause[:200]}
    findings = ran.result.findings
    if ran.trial is None or ran.result.status == "skip":
        return {"class": "refused", "why": (ran.result.reason or findings[0].message)[:200]}
    if findings:
        return {"class": "wrong", "why": findings[0].message[:200]}
    if is_random(test):
        return {"class": "random"}
    pairs = list(zip(ran.trial.results[0], arrays(test.data_sets[0][1]), strict=True))
    if all(matches(*pair, test) for pair in pairs):
        return {"class": "right"}
    return {"class": "near" if all(matches(*pair, test, True) for pair in pairs) else "wrong"}


def triage(test: Any, folder: Path, budget: float) -> dict[str, Any]:
    report = api.triage(workload_of(test, folder), budget=budget, patience=PATIENCE)
    if not (verdict := report.verdict):
        return {"layer": None, "kind": None, "reference": False, "why": report.lanes[0].reason}
    findings = [finding for lane in report.lanes for finding in lane.findings]
    return {
        "layer": verdict.layer,
        "kind": verdict.kind,
        "reference": any(
            e.experiment == Experiment.REFERENCE and e.status != "skip" for e in verdict.evidence
        ),
        "why": findings[0].message[:200] if findings else " ".join(report.notes)[:400],
    }


def read(path: Path) -> Answers:
    lines = path.read_text().splitlines() if path.exists() else []
    return {entry["name"]: entry for entry in map(json.loads, lines)}


def complete(path: Path, tests: Sequence[Any], ask: Callable[[Any], Any], again: bool) -> None:
    for test in tests:
        if again or test.name not in read(path):
            entry = {"name": test.name, **ask(test)}
            with path.open("a") as file:
                print(json.dumps(entry), file=file)
            print(*entry.values(), flush=True)


def score(total: int, classes: Answers, verdicts: Answers) -> bool:
    """Prints the figures, and says whether they meet the targets."""
    counts = Counter(entry["class"] for entry in classes.values())
    print(f"\n{len(classes):,} of {total:,} tests sorted: {dict(counts)}")
    judged, blamed = Counter[str](), Counter[str]()
    for name, verdict in sorted(verdicts.items()):
        kind, is_blamed = classes[name]["class"], verdict["layer"] not in BLAMES_NOBODY
        judged[kind] += 1
        blamed[kind] += is_blamed
        if is_blamed != (kind == "wrong") or verdict["layer"] == "input":
            print(f"{kind:6} {name}: {verdict['layer']} {verdict['kind']}: {verdict['why']}")
        elif kind == "right" and not verdict["reference"]:
            print(f"{kind:6} {name}: no reference ran")
    print(f"Right: {blamed['right']} of {judged['right']} have a finding, each to be tracked down.")
    print(f"Wrong: {blamed['wrong']} of {judged['wrong']} found, target {TARGET_FOUND:.0%}.")
    print(f"Near: {counts['near']} are within the product's tolerance, and so are no finding.")
    print(f"Random: {blamed['random']} of {judged['random']} blamed on IREE, target 0.")
    return blamed["wrong"] >= TARGET_FOUND * judged["wrong"] and not blamed["random"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--right", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=120, help="seconds for each triage")
    parser.add_argument("--only", default="", help="a pattern for the tests' names")
    parser.add_argument("--again", action="store_true", help="also those that have an answer")
    parser.add_argument("--stage", choices=["sort", "wrong", "right", "score"])
    given = parser.parse_args()
    folder = given.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    tests = shuffled_tests(given.seed)
    sorted_file, triaged_file = folder / "sorted.jsonl", folder / "triaged.jsonl"

    def wanted(stage: str, among: Sequence[Any]) -> list[Any]:
        chosen = given.stage in (None, stage)
        return [test for test in among if chosen and re.search(given.only, test.name)]

    complete(sorted_file, wanted("sort", tests), lambda t: classify(t, folder), given.again)
    classes = read(sorted_file)

    def of(*kinds: str) -> list[Any]:
        return [test for test in tests if classes.get(test.name, {}).get("class") in kinds]

    chosen = wanted("wrong", of("wrong", "random")) + wanted("right", of("right")[: given.right])
    complete(triaged_file, chosen, lambda t: triage(t, folder, given.budget), given.again)
    if not score(len(tests), classes, read(triaged_file)):
        raise SystemExit("That misses a target.")


if __name__ == "__main__":
    main()
