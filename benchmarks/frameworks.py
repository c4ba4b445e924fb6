"""How long `triage` takes to clear a correct ONNX or PyTorch model, with no inputs given.

python benchmarks/frameworks.py [NAME...]

Each model starts with an empty cache. Its peer is one `run`, also from an empty cache, which
imports, compiles and calls it once. The weights are downloaded first. It needs the `onnx` and
`torch` extras.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub import hf_hub_download

PROGRAMS = Path(__file__).parents[1] / "tests" / "pytorch" / "programs"
TARGET_SECONDS = 180


def cold(command: str, workload: str) -> tuple[float, dict]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        argv = [sys.executable, "-m", "ireeharness", command, workload, f"--json={report}"]
        began = time.monotonic()
        subprocess.run(argv, env={**os.environ, "IREEHARNESS_CACHE": folder}, capture_output=True)
        return time.monotonic() - began, json.loads(report.read_text())


def main() -> None:
    hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    models = {
        "MiniLM": hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        "ResNet-18": f"{PROGRAMS / 'resnet.py'}:pretrained",
        "single": f"{PROGRAMS / 'overflow_torch.py'}:single",
    }
    met = True
    for name in sys.argv[1:] or models:
        once, _ = cold("run", models[name])
        seconds, report = cold("triage", models[name])
        verdict = report["verdict"]
        print(
            f"{name}: {verdict['layer']}, results checked: {verdict['results_checked']}; "
            f"{seconds:.0f} s, {seconds / once:.1f}x one run ({once:.0f} s)",
            flush=True,
        )
        met &= bool(verdict["results_checked"]) and seconds <= TARGET_SECONDS
    if not met:
        raise SystemExit(f"That misses the target: `none`, checked, within {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
