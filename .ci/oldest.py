"""Prints each requirement in pyproject.toml at its lower bound, for `pip install -r`."""

import tomllib
from pathlib import Path

file = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
extras = [line for lines in file["project"]["optional-dependencies"].values() for line in lines]
for line in {*file["build-system"]["requires"], *file["project"]["dependencies"], *extras}:
    if not line.startswith(file["project"]["name"]):
        print(line.replace(">=", "=="))
