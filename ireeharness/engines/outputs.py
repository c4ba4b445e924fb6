"""Obeys the user's `--output` flags, which the tool engine cannot pass on beside its own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ireeharness.errors import UsageError
from ireeharness.units import count
from ireeharness.workload import NULL, Value, dtypes

FLAG = "--output="


def write(flags: Sequence[str], results: Sequence[Value]) -> None:
    """`@file` replaces a file and `+file` adds to it. Reports show the results anyway."""
    specs = [flag.removeprefix(FLAG) for flag in flags if flag.startswith(FLAG)]
    if specs and len(specs) != len(results):
        raise UsageError(
            f"There are {len(specs)} --output flags for {count(len(results), 'result')}",
            "Give one for each result; an empty one passes over it.",
        )
    for spec, value in zip(specs, results, strict=False):
        if spec in ("", "-"):
            continue
        if spec[0] not in "@+" or value is NULL:
            raise UsageError(f"Cannot obey {FLAG}{spec}", "Write @FILE or +FILE, for a tensor.")
        path = Path(spec[1:])
        as_npy = path.suffix == ".npy"
        if as_npy and value.dtype.startswith(dtypes.NOT_IN_NPY):
            raise UsageError(f"{path} cannot hold {value.dtype}", "Name a .bin file.")
        try:
            with path.open("wb" if spec[0] == "@" else "ab") as file:
                if as_npy:
                    np.save(file, value.array)
                else:
                    file.write(value.to_bytes())
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}", "Check --output.") from error
