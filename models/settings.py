"""Checks the user's choices for a built-in workload."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from ireeharness.errors import UsageError
from ireeharness.host import cache
from ireeharness.workload.options import MAX_CALLS
from ireeharness.workload.spec import BuiltinOptions


@dataclass(frozen=True)
class Size:
    default: int
    most: int
    least: int = 1


def steps(default: int) -> Size:
    return Size(default, MAX_CALLS)


def sizes(workload: str, options: BuiltinOptions, known: Mapping[str, Size]) -> dict[str, int]:
    """Each size, from `--param NAME=N`, an option of that name, or its default."""
    given: dict[str, object] = {
        "steps": options.steps,
        "batch": options.batch,
        "sequence_length": options.sequence_length,
    }
    given |= {name.replace("-", "_"): text for name, text in options.params.items()}
    chosen = {name: size.default for name, size in known.items()}
    for name, value in given.items():
        if value is None:
            continue
        if name not in known:
            raise UsageError(
                f"{workload} has no parameter `{name}`", f"Its parameters are {', '.join(known)}."
            )
        least, most = known[name].least, known[name].most
        text = str(value).strip()
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise UsageError(
                f"{workload} cannot take {name}={value}",
                f"Give a whole number from {least} to {most:,}.",
            )
        chosen[name] = int(text)
    return chosen


def refuse(workload: str, options: BuiltinOptions, *names: str) -> None:
    """Refuses the options that the workload would otherwise ignore."""
    for name in names:
        if getattr(options, name) is not None:
            raise UsageError(f"{workload} takes no --{name.replace('_', '-')}", "Leave it out.")


def learning_rate(options: BuiltinOptions, default: float) -> tuple[str, Path]:
    """The parameter file with the learning rate, which so changes without a recompile."""
    rate = default if options.learning_rate is None else options.learning_rate
    if not 0 <= rate <= 1e6:
        raise UsageError(f"The learning rate cannot be {rate}", "Give one from 0 to 1e6.")
    data = safetensors.numpy.save({"learning_rate": np.array(rate, np.float32)})
    return "training", cache.store("models", "training.safetensors", data)
