"""The time that `triage` takes to pin each race of tests/races, and how well its window repeats.

python -m benchmarks.races [--arm64 TOOL] [NAME ...]

Each race is planted in a copy of a released binary. `triage` gets no hint, and 240 s. Its command
to repeat the window then runs 20 trials on the copy, and 20 on the unchanged binary. The name
`module` is a race in the wheel's stripped Python module, under `gpt2-tiny`. `--arm64` takes the
arm64 wheel's iree-run-module, which runs under qemu.
"""

import argparse
import os
import shlex
import statistics
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks.verdicts import timed
from tests.races import planting

TARGET_SECONDS, TARGET_FAILURES = 90, 10


def measure(name: str, folder: Path, arm64: Path | None) -> tuple[float, bool]:
    stock, copy, racy = planting.stock_tool(), folder / name, {}
    arguments = [*planting.WORKLOAD, f"--runtime={copy}"]
    if name == "module":
        planting.plant_in_module(copy, **planting.IN_MODULE)
        arguments, racy = ["gpt2-tiny"], {"PYTHONPATH": str(copy)}
    elif name == "arm64":
        planting.plant(stock := arm64, copy, **planting.IN_ARM64)
        arguments += ["--target=linux-arm64", "--launcher=qemu-aarch64-static"]
    else:
        planting.plant(stock, copy, **planting.RACES[name])
    with mock.patch.dict(os.environ, racy):
        seconds, report = timed("triage", *arguments, "--budget=240")
        verdict = report["verdict"]
        print(f"{name:20} {seconds:4.0f} s  {verdict['layer']:10} {verdict['kind']!s:13}", end="")
        if not verdict["culprit"]:
            print("no window")
            return seconds, False
        window = verdict["culprit"]["window"]
        _, *again = shlex.split(window["command"])
        in_copy = timed(*again)[1]["stress"]["failures"]
    on_stock = [word.replace(str(copy), str(stock)) for word in again]
    in_stock = timed(*on_stock)[1]["stress"]["failures"]
    unaided = f"{window['unaided_failures']} of {window['unaided_trials']}"
    print(f"{window['site']}: {in_copy} of 20; stock {in_stock}; unaided {unaided}", flush=True)
    return seconds, verdict["layer"] == "scheduler" and in_copy >= TARGET_FAILURES and not in_stock


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*planting.RACES, "module"])
    parser.add_argument("--arm64", type=Path)
    given = parser.parse_args()
    if not planting.stock_tool():
        raise SystemExit("The races are for the x86-64 Linux wheel of IREE 3.14.0.")
    names = [*given.names, *(["arm64"] if given.arm64 else [])]
    with tempfile.TemporaryDirectory() as folder:
        results = {name: measure(name, Path(folder), given.arm64) for name in names}
    median = statistics.median([results[n][0] for n in results if n in planting.RACES] or [0])
    if median:
        print(f"In iree-run-module: a median of {median:.0f} s, target at most {TARGET_SECONDS}")
    if median > TARGET_SECONDS or not all(met for _, met in results.values()):
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
