"""The time to a verdict on the faults in tests/cases, and of a warm `matrix`.

python benchmarks/verdicts.py [--matrix-runs N] [CASE ...]

Each case's releases are installed first. Whatever else is not yet in the cache is timed, so point
IREEHARNESS_CACHE at a folder with only releases in it for the figures of a first encounter.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
import tomllib
from pathlib import Path

from ireeharness.host import releases

CASES = Path(__file__).parent.parent / "tests" / "cases"
TARGET_SECONDS = 60


def timed(*arguments: object) -> tuple[float, dict]:
    began = time.perf_counter()
    argv = [sys.executable, "-m", "ireeharness", *map(str, arguments), "--json=-"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    if not done.stdout:
        raise SystemExit(done.stderr)
    return time.perf_counter() - began, json.loads(done.stdout)


def triage(name: str, case: dict) -> float:
    for tool in ("iree-compile", "iree-run-module"):
        releases.get(case["bad"]).tool(tool)
    seconds, report = timed(
        "triage",
        CASES / f"{name}.mlir",
        f"--iree={case['bad']}",
        *(f"--input={value}" for value in case["inputs"]),
        *(f"--expected-output={value}" for value in case["expected"]),
        *(f"--compile-flag={flag}" for flag in case.get("flags", [])),
    )
    layer, kind = report["verdict"]["layer"], report["verdict"]["kind"]
    print(f"{name:28} {layer:10} {kind!s:15} {seconds:5.1f} s", flush=True)
    if layer not in case["layers"] or kind != case["kind"]:
        raise SystemExit("That verdict is wrong.")
    return seconds


def matrix() -> float:
    seconds, report = timed("matrix")
    if any(lane["status"] != "pass" for lane in report["lanes"]):
        raise SystemExit(f"A lane did not pass: {report['lanes']}")
    return seconds


def main() -> None:
    table = tomllib.loads((CASES / "cases.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[n for n, c in table.items() if "bad" in c])
    parser.add_argument("--matrix-runs", type=int, default=3)
    given = parser.parse_args()
    medians = {"triage": statistics.median(triage(name, table[name]) for name in given.cases)}
    if given.matrix_runs:
        matrix()  # fills the cache
        medians["matrix"] = statistics.median(matrix() for _ in range(given.matrix_runs))
    for name, seconds in medians.items():
        print(f"{name}: a median of {seconds:.1f} s, target at most {TARGET_SECONDS}")
    if max(medians.values()) > TARGET_SECONDS:
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
