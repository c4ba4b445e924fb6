"""Whether `triage` names the op and the pass, for ONNX's own operator tests that IREE refuses.

python benchmarks/compile_errors.py FOLDER [--count N] [--seed N] [--only REGEX] [--again]

It goes through the tests in a seeded order, and takes the first N whose import iree-compile ends on
with an error or a crash. `triage` gets only the model, without inputs. An op counts if it is the
type of the node that the verdict names, and a pass if iree-opt knows it. Each answer is added to a
file in FOLDER, so a second run goes on where the first stopped.
"""

import argparse
import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx_operators import Answers, complete, model_of, read, shuffled_tests

from ireeharness import api
from ireeharness.compiler.tools import compiler_of
from ireeharness.frontends.onnx_file import imported
from ireeharness.frontends.onnx_import import record

TARGET = 0.9
CPU = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"]


def sort(test: Any, folder: Path) -> dict[str, Any]:
    """By the stock compiler's exit status, so that `triage` has no say in the sample."""
    try:
        program = imported(model_of(test, folder))[0] / record.PROGRAM
    except api.HarnessError as error:
        return {"class": "not imported", "why": error.cause[:200]}
    argv = [compiler_of(api.Lane()).tool("iree-compile"), program, *CPU, "-o", os.devnull]
    env = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    failed = subprocess.run(argv, env=env, capture_output=True, check=False).returncode
    return {"class": "refused" if failed else "compiles"}


def nodes_in(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


def triage(test: Any, folder: Path) -> dict[str, Any]:
    began = time.monotonic()
    try:
        report = api.triage(api.load(model_of(test, folder)))
    except api.HarnessError as error:
        return {"named": False, "why": error.cause[:200]}
    if not (report.verdict and (culprit := report.verdict.culprit)):
        return {"named": False, "why": report.lanes[0].reason or "no culprit"}
    ops = {f"onnx.{node.op_type}" for node in nodes_in(test.model.graph)}
    is_pass = f" --{culprit.pass_name} " in compiler_of(api.Lane()).flags_help("iree-opt")
    return {
        "named": report.verdict.layer == "compiler" and culprit.op in ops and is_pass,
        "op": culprit.op,
        "pass": culprit.pass_name,
        "role": culprit.pass_role,
        "reproduced": culprit.command is not None,
        "seconds": round(time.monotonic() - began, 1),
        "why": report.verdict.signature,
    }


def score(answers: Answers) -> bool:
    """Prints the figures, and says whether they meet the target."""
    for name, answer in sorted(answers.items()):
        if not answer["named"]:
            print(f"missed {name}: {answer.get('op')} {answer.get('pass')}: {answer['why']}")
    named = [answer for answer in answers.values() if answer["named"]]
    seconds = sorted(answer["seconds"] for answer in named) or [0]
    print(f"\n{len(named)} of {len(answers)} get their op and pass, target {TARGET:.0%}.")
    print(f"Roles: {dict(Counter(answer['role'] for answer in named))}")
    print(f"{sum(answer['reproduced'] for answer in named)} fail alike in iree-opt.")
    print(
        f"Triage takes {seconds[len(seconds) // 2]} s at the median, and {seconds[-1]} s at most."
    )
    return len(named) >= TARGET * len(answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="triage only those whose names match")
    parser.add_argument("--again", action="store_true", help="also those that have an answer")
    given = parser.parse_args()
    folder = given.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    sorted_file, named_file = folder / "compiled.jsonl", folder / "named.jsonl"
    refused = []
    for test in shuffled_tests(given.seed):
        if len(refused) == given.count:
            break
        complete(sorted_file, [test], lambda t: sort(t, folder), again=False)
        refused += [test] if read(sorted_file)[test.name]["class"] == "refused" else []
    chosen = [test for test in refused if re.search(given.only, test.name)]
    complete(named_file, chosen, lambda t: triage(t, folder), given.again)
    answers = read(named_file)
    if not score({test.name: answers[test.name] for test in refused if test.name in answers}):
        raise SystemExit("That misses the target.")


if __name__ == "__main__":
    main()
