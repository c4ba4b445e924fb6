"""What passes between the harness and the children that export and run a PyTorch model."""

import importlib
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ireeharness.host import extras
from ireeharness.workload import Value
from ireeharness.workload.spec import Argument

SCOPE = "model"
"""Of the weights, as parameters. It is iree-turbine's default too."""

_IMPORTS_TORCH = re.compile(rb"(?:^|[;:]|\xef\xbb\xbf)\s*(?:import|from)\s+torch\b", re.MULTILINE)


@dataclass(frozen=True)
class Request:
    path: Path
    name: str
    """In a Python file. A `.pt2` file has none."""
    function: str | None
    inputs: tuple[Value, ...]
    dims: Mapping[str, int]
    seed: int

    @property
    def label(self) -> str:
        return f"{self.path.name}:{self.name}" if self.name else self.path.name


@dataclass(frozen=True)
class TorchExport:
    inputs: tuple[Value, ...]
    """One for each argument of the exported function. Some may be yet to be made."""
    signature: tuple[Argument, ...]
    notes: tuple[str, ...]
    compile_flags: tuple[str, ...]
    layout: bytes
    """How those go into the model's own arguments. It is pickled, as only a child can read it."""
    changed: tuple[int, ...]
    """The arguments that the model changes in place. Their new values are its last results."""
    has_state: bool
    """Whether it changes a buffer, so that one call affects the next."""


def seed_for(request: Request) -> None:
    """Before a file that imports torch runs, so that its random weights are the same each time."""
    if extras.is_installed("torch") and _IMPORTS_TORCH.search(request.path.read_bytes()):
        importlib.import_module("torch").manual_seed(request.seed % 2**64)
        random.seed(request.seed)
        np.random.seed(request.seed % 2**32)
