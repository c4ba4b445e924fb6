"""Prints requirements from pyproject.toml at their lower bounds, for `pip install -r`.

With the argument `torch` they are that extra's, which is large. Without, they are all the others.
"""

import sys
import tomllib
from pathlib import Path

file = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
extras = file["project"]["optional-dependencies"]
torch = extras.pop("torch")
others = {*file["build-system"]["requires"], *file["project"]["dependencies"]}.union(
    *extras.values()
)
for line in torch if sys.argv[1:] == ["torch"] else others:
    if not line.startswith(file["project"]["name"]):
        print(line.replace(">=", "=="))
