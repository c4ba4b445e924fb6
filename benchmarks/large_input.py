"""The peak memory of `run` on a large `.npy` input, over that of stock iree-run-module.

python -m benchmarks.large_input [--megabytes N]

Both run the same module on the same file. One program sums its input, and the other doubles it and
writes the result to a file. The harness's figure is for all its processes together: the highest
sum of their proportional set sizes, sampled every 2 ms, so a page that two share counts once. The
peer's is the kernel's own high-water mark.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from ireeharness.host import releases

TARGET = 1.5
PROGRAMS = {
    "sum": """func.func @main(%x: tensor<{n}xf32>) -> tensor<f32> {{
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce {{ arith.addf }} ins(%x : tensor<{n}xf32>) outs(%zero : tensor<f32>)
    dimensions = [0]
  return %sum : tensor<f32>
}}""",
    "double": """func.func @main(%x: tensor<{n}xf32>) -> tensor<{n}xf32> {{
  %y = arith.addf %x, %x : tensor<{n}xf32>
  return %y : tensor<{n}xf32>
}}""",
}


def peak_of_tree(argv: list) -> int:
    peak, process = 0, psutil.Popen(argv, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.002)
    if process.returncode:
        raise SystemExit(f"{argv} failed.")
    return peak


def peak_of_process(argv: list) -> int:
    """Through a small parent, as the mark is inherited."""
    waiter = "import os, sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2][2])"
    printed = subprocess.check_output([sys.executable, "-Sc", waiter, *argv])
    return int(printed.split()[-1]) << 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    count, worst = parser.parse_args().megabytes * 250_000, 0.0
    harness = [sys.executable, "-m", "ireeharness"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        np.save("in.npy", np.random.default_rng(0).random(count, np.float32))
        for name, text in PROGRAMS.items():
            Path("x.mlir").write_text(text.format(n=count))
            built = subprocess.check_output([*harness, "build", "x.mlir", "--json=-"])
            module = json.loads(built)["products"]["module"]
            files = ["--input=@in.npy", "--output=@out.npy"]
            ours = peak_of_tree([*harness, "run", "x.mlir", *files])
            result = np.load("out.npy")
            tool = releases.get().tool("iree-run-module")
            theirs = peak_of_process([tool, f"--module={module}", "--device=local-task", *files])
            if not np.array_equal(result, np.load("out.npy")):
                raise SystemExit("The two wrote different results.")
            worst = max(worst, ours / theirs)
            print(
                f"{name}: {ours / 1e6:.0f} MB against {theirs / 1e6:.0f} MB, {ours / theirs:.2f}x"
            )
    if worst > TARGET:
        raise SystemExit(f"The target of {TARGET}x is missed.")


if __name__ == "__main__":
    main()
