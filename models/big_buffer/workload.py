"""The `big-buffer` workload. Its right results are known, so that one lane can show garbage."""

from pathlib import Path

import numpy as np

from ireeharness.export.recipe import Recipe
from ireeharness.reference.xla import JaxReference
from ireeharness.workload.spec import BuiltinOptions, Call, Workload
from ireeharness.workload.values import Value

from .. import settings
from ..settings import Size

_TAIL = 4
_SIZES = {"steps": settings.steps(1), "elements": Size(2**30 + 2**10, 2**31 - 1, least=_TAIL)}


def load(options: BuiltinOptions) -> Workload:
    settings.refuse("big-buffer", options, "model", "text", "learning_rate")
    size = settings.sizes("big-buffer", options, _SIZES)
    count = size["elements"]
    calls: list[Call] = []
    for function in ("fill", "copy", "reduce") * size["steps"]:
        # Never zero and never the same twice, so that neither fresh nor stale memory can pass.
        first = (options.seed + len(calls)) % 2**20 * 2 + 7
        rise = function != "fill"
        total = first * count + rise * count * (count - 1) // 2
        tail = [first + rise * index for index in range(count - _TAIL, count)]
        expected = _wrapped(0), _wrapped(total), _wrapped(*tail)
        calls.append(Call(function, (_wrapped(first),), expected, "call", ("wrong", "sum", "tail")))
    recipe = Recipe(
        "big-buffer",
        f"{__package__}.program:build",
        {"elements": count, "tail": _TAIL},
        [Path(__file__).with_name("program.py")],
    )
    return Workload(
        "big-buffer",
        recipe.export().program,
        tuple(calls),
        reference=JaxReference(recipe.evaluate),
        least_memory=2 * 4 * (count - 1),  # the copy's source and target
    )


def _wrapped(*numbers: int) -> Value:
    return Value.of(np.array([n % 2**32 for n in numbers], np.uint32).view(np.int32).squeeze())
