"""The faults in tests/cases and tests/culprits, and how a verdict is held to their answers."""

import tomllib
from pathlib import Path

TESTS = Path(__file__).parent.parent


def read(folder):
    table = tomllib.loads((TESTS / folder / "cases.toml").read_text())
    return {
        name: entry | {"program": TESTS / folder / f"{name}.mlir"} for name, entry in table.items()
    }


LAYERS, CULPRITS = read("cases"), read("culprits")


def arguments(name, release="bad", expected=True):
    """For the command line, on one of the case's releases."""
    entry = (LAYERS | CULPRITS)[name]
    return [
        entry["program"],
        *([f"--iree={entry[release]}"] if release else []),
        *(f"--input={value}" for value in entry["inputs"]),
        *(f"--expected-output={value}" for value in entry["expected"] if expected),
        *(f"--compile-flag={flag}" for flag in entry.get("flags", [])),
    ]


def misses(name, verdict):
    """The parts of the answer that a report's verdict lacks, with what it has in their place."""
    entry, culprit = (LAYERS | CULPRITS)[name], verdict["culprit"] or {}
    found = {part: verdict[part] for part in ("layer", "kind")}
    right = {"layer": entry["layers"], "kind": [entry["kind"]]}
    if "lines" in entry:
        found["source"] = verdict["source"]
        right["source"] = [f"{entry['program']}:{line}" for line in entry["lines"]]
    if "pass" in entry:
        found["pass"] = named = culprit.get("pass")
        right["pass"] = [named if named and entry["pass"] == "*" else entry["pass"]]
    wrong = {part: value for part, value in found.items() if value not in right[part]}
    if "flag" in entry and entry["flag"] not in culprit.get("flags", []):
        wrong["flags"] = culprit.get("flags")
    return wrong
