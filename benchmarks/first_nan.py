"""How long `triage` takes to name the node that makes a model's NaN, beside Polygraphy.

python -m benchmarks.first_nan POLYGRAPHY [--rounds N]

POLYGRAPHY is that command in an environment of its own, with onnx and onnxruntime and without
torch, which it would import. The model is tests/culprits/nan_onnx.py's. Each `triage` starts with
an empty cache, and a second one then finds that filled.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import timed

WRITER = Path(__file__).parents[1] / "tests" / "culprits" / "nan_onnx.py"
TARGET_RATIO = 3


def triage(folder: Path) -> float:
    seconds, report = timed("triage", folder / "nan.onnx", cache=folder / "cache")
    verdict = report["verdict"]
    if (verdict["layer"], verdict["culprit"]["node"]) != ("input", "layer3/Sqrt"):
        raise SystemExit(f"That verdict is wrong: {verdict['summary']}")
    return seconds


def peer(command: str, folder: Path) -> float:
    arguments = ["run", "nan.onnx", "--onnxrt", "--onnx-outputs", "mark", "all", "--validate"]
    began = time.perf_counter()
    done = subprocess.run(
        [command, *arguments], cwd=folder, capture_output=True, text=True, check=False
    )
    seconds, output = time.perf_counter() - began, done.stdout
    if "NaN Detected" not in output:
        raise SystemExit(f"Polygraphy saw no NaN:\n{output}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("polygraphy")
    parser.add_argument("--rounds", type=int, default=5)
    given, rounds = parser.parse_args(), []
    for _ in range(given.rounds):
        with tempfile.TemporaryDirectory() as name:
            subprocess.run([sys.executable, WRITER], cwd=(folder := Path(name)), check=True)
            rounds.append((peer(given.polygraphy, folder), triage(folder), triage(folder)))
    theirs, cold, warm = map(statistics.median, zip(*rounds, strict=True))
    print(f"Polygraphy: {theirs:.2f} s")
    print(f"triage: {cold:.2f} s, {cold / theirs:.1f}x; again {warm:.2f} s, {warm / theirs:.1f}x")
    if cold > TARGET_RATIO * theirs:
        raise SystemExit(f"That misses the target of {TARGET_RATIO}x.")


if __name__ == "__main__":
    main()
