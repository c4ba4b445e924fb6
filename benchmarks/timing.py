"""Times one command of the harness, for the benchmarks beside this file."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def timed(*arguments: object, cache: Path | None = None) -> tuple[float, dict]:
    """The seconds and the report. `cache` takes the place of the usual folder."""
    argv = [sys.executable, "-m", "ireeharness", *map(str, arguments), "--json=-"]
    env = {**os.environ, "IREEHARNESS_CACHE": str(cache)} if cache else None
    began = time.perf_counter()
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    if not done.stdout:
        raise SystemExit(done.stderr)
    return time.perf_counter() - began, json.loads(done.stdout)
