"""The time to a verdict on the faults in tests/cases and tests/culprits, and of a warm `matrix`.

python -m benchmarks.verdicts [--matrix-runs N] [CASE ...]

Those in tests/culprits get no expected output unless they need one. Each case's releases are
installed first. Whatever else is not yet in the cache is timed, so point IREEHARNESS_CACHE at a
folder with only releases in it for the figures of a first encounter.
"""

import argparse
import statistics

from benchmarks.timing import timed
from ireeharness.host import releases
from tests.culprits import answers

TARGET_SECONDS = {"tests/cases": 60, "tests/culprits": 90, "matrix": 60}
CASES = answers.LAYERS | answers.CULPRITS


def triage(name: str) -> tuple[float, bool]:
    """The seconds, and whether the verdict is right."""
    case = CASES[name]
    for tool in ("iree-compile", "iree-run-module"):
        releases.get(case["bad"]).tool(tool)
    expected = name in answers.LAYERS or case.get("needs_expected", False)
    seconds, report = timed("triage", *answers.arguments(name, expected=expected))
    verdict = report["verdict"]
    named = [(verdict["culprit"] or {}).get(part) for part in ("op", "pass", "flags")]
    wrong = answers.misses(name, verdict)
    print(
        f"{name:32} {verdict['layer']:12} {verdict['kind']!s:15} {seconds:5.1f} s ",
        *filter(None, [*named, wrong and f"WRONG: {wrong}"]),
        flush=True,
    )
    return seconds, not wrong


def matrix() -> float:
    seconds, report = timed("matrix")
    if any(lane["status"] != "pass" for lane in report["lanes"]):
        raise SystemExit(f"A lane did not pass: {report['lanes']}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[n for n, c in CASES.items() if "bad" in c])
    parser.add_argument("--matrix-runs", type=int, default=3)
    given = parser.parse_args()
    outcomes = {name: triage(name) for name in given.cases}
    times = {
        folder: [outcomes[name][0] for name in table if name in outcomes]
        for folder, table in (("tests/cases", answers.LAYERS), ("tests/culprits", answers.CULPRITS))
    }
    if given.matrix_runs:
        matrix()  # fills the cache
        times["matrix"] = [matrix() for _ in range(given.matrix_runs)]
    medians = {name: statistics.median(seconds) for name, seconds in times.items() if seconds}
    for name, seconds in medians.items():
        print(f"{name}: a median of {seconds:.1f} s, target at most {TARGET_SECONDS[name]}")
    if not all(is_right for _, is_right in outcomes.values()):
        raise SystemExit("A verdict is wrong.")
    if any(seconds > TARGET_SECONDS[name] for name, seconds in medians.items()):
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
