"""Is imported as `sitecustomize`: starts the recorder, and gives way to the one that it hides."""

import contextlib
import importlib
import importlib.util
import sys
from pathlib import Path


def _start() -> None:
    here = Path(__file__).parent
    with contextlib.suppress(Exception):
        importlib.import_module("_ireeharness_recorder.install").install(here.parent)
    sys.path[:] = [entry for entry in sys.path if Path(entry) != here]
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start()
