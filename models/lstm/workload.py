"""The `lstm-train` and `lstm-infer` workloads."""

from functools import partial
from pathlib import Path

import numpy as np

from ireeharness.export.recipe import Recipe
from ireeharness.reference.xla import JaxReference
from ireeharness.workload.spec import BuiltinOptions, Call, SameAs, Workload
from ireeharness.workload.values import Value

from .. import seeded, settings
from ..settings import Size

_SIZES = {
    "batch": Size(4, 1 << 16),
    "features": Size(8, 4096),
    "hidden": Size(16, 4096),
}
_TRAINING = _SIZES | {"steps": settings.steps(10), "sequence_length": Size(8, 1 << 20)}
_INFERENCE = _SIZES | {"steps": settings.steps(1), "sequence_length": Size(32, 2**31 - 1)}


def training(options: BuiltinOptions) -> Workload:
    """An autoencoder, whose input and target are one buffer."""
    settings.refuse("lstm-train", options, "model", "text")
    size = settings.sizes("lstm-train", options, _TRAINING)
    shape = size["sequence_length"], size["batch"], size["features"]
    sequence = Value.of(seeded.normal(shape, options.seed, "The input sequence"))
    calls = [Call("train", (sequence, SameAs(0)), role="step")] * size["steps"]
    parameters = (_weights(size, options.seed), settings.learning_rate(options, 0.3))
    recipe = _recipe("lstm-train", "training", size)
    exported = recipe.export()
    return Workload(
        "lstm-train",
        exported.program,
        (*calls, exported.read_state()) if options.read_state else tuple(calls),
        parameters=parameters,
        reference=JaxReference(recipe.evaluate),
        save=partial(exported.save, len(calls)),
    )


def inference(options: BuiltinOptions) -> Workload:
    settings.refuse("lstm-infer", options, "model", "text", "learning_rate")
    size = settings.sizes("lstm-infer", options, _INFERENCE)
    phases = seeded.normal((size["batch"], size["features"]), options.seed, "The input")
    call = Call("infer", (Value.of(phases * np.float32(np.pi)),), result_names=("output", "cell"))
    calls, parameters = (call,) * size["steps"], (_weights(size, options.seed),)
    recipe = _recipe("lstm-infer", "inference", size)
    return Workload(
        "lstm-infer",
        recipe.export().program,
        calls,
        parameters=parameters,
        reference=JaxReference(recipe.evaluate),
        least_memory=size["sequence_length"] * size["batch"] * 4 * size["hidden"] * 4,  # the gates
    )


def _shapes(size: dict[str, int]) -> dict[str, tuple[int, ...]]:
    features, hidden = size["features"], size["hidden"]
    return {
        "weights.input": (features, 4 * hidden),
        "weights.recurrent": (hidden, 4 * hidden),
        "weights.bias": (4 * hidden,),
        "weights.output": (hidden, features),
    }


def _weights(size: dict[str, int], seed: int) -> tuple[str, Path]:
    return "model", seeded.weights(_shapes(size), size["hidden"], seed)


def _recipe(name: str, builder: str, size: dict[str, int]) -> Recipe:
    arguments = {"shapes": _shapes(size), "batch": size["batch"], "length": size["sequence_length"]}
    source = Path(__file__).with_name("program.py")
    return Recipe(name, f"{__package__}.program:{builder}", arguments, [source])
