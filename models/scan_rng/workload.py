"""The `scan-rng` workload: two modules of different widths, called in turn on one context."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ireeharness.export.recipe import Recipe
from ireeharness.reference.job import Parameters
from ireeharness.reference.xla import JaxReference
from ireeharness.workload.spec import BuiltinOptions, Call, Results, Workload
from ireeharness.workload.values import Value

from .. import seeded, settings
from ..settings import Size

_MODELS = ("first", "second")
_SIZES = {
    "steps": settings.steps(3),
    "batch": Size(2, 1 << 16),
    "sequence_length": Size(6, 1 << 24),
    "first_width": Size(8, 8192),
    "second_width": Size(24, 8192),
}


def load(options: BuiltinOptions) -> Workload:
    settings.refuse("scan-rng", options, "model", "text", "learning_rate")
    size = settings.sizes("scan-rng", options, _SIZES)
    widths = {name: size[f"{name}_width"] for name in _MODELS}
    parameters = tuple(
        (name, seeded.weights({"weight": (width, width)}, width, options.seed))
        for name, width in widths.items()
    )
    recipes = [
        Recipe(
            f"scan-rng's {name} model",
            f"{__package__}.program:build",
            {"name": name, "batch": size["batch"], "width": n, "length": size["sequence_length"]},
            [Path(__file__).with_name("program.py")],
        )
        for name, n in widths.items()
    ]
    calls = tuple(
        Call(
            f"{name}.rollout",
            (Value.of(np.array([options.seed % 2**32, step], np.uint32)),),
            result_names=("hidden", "kept"),
        )
        for step in range(size["steps"])
        for name in _MODELS
    )

    def evaluate(calls: Sequence[Call], files: Parameters) -> Results:
        results: dict[int, Sequence[Value]] = {}
        for name, recipe in zip(_MODELS, recipes, strict=True):
            own = [i for i, call in enumerate(calls) if call.function.startswith(name)]
            results |= {
                own[i]: r for i, r in recipe.evaluate([calls[i] for i in own], files).items()
            }
        return results

    first, second = (recipe.export().program for recipe in recipes)
    return Workload(
        "scan-rng", second, calls, (first,), parameters, reference=JaxReference(evaluate)
    )
