"""Runs in a child: exports and evaluates the user's `file.py:name`, where that is JAX."""

from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.dtypes import canonicalize_dtype

from ireeharness.errors import UsageError
from ireeharness.export import child, source
from ireeharness.export.method import Method
from ireeharness.export.module import StatefulModule, stateful_module
from ireeharness.reference.job import Parameters
from ireeharness.workload import Call, Results, Value, dtypes
from ireeharness.workload.spec import Role


def export(
    path: Path, name: str, function: str | None, inputs: Sequence[Value], folder: Path
) -> Call:
    """Writes the module into `folder`, and returns the call to make."""
    with source.blamed_on(path, name):
        module = _module(path, name, inputs)
        if function not in (None, *module.methods):
            raise UsageError(
                f"{name} has no function {function}", f"It has {', '.join(module.methods)}."
            )
        method = module.methods[function or next(iter(module.methods))]
        role: Role = "step" if _trains(method) else "call"
        call = Call(method.name, _arguments(method, inputs), role=role)
        child.write(module, folder)
    return call


def evaluate(path: Path, name: str, calls: Sequence[Call], parameters: Parameters) -> Results:
    inputs = [given for given in calls[0].inputs if isinstance(given, Value)]
    with source.blamed_on(path, name):
        return child.run(_module(path, name, inputs), calls, parameters)


def _module(path: Path, name: str, inputs: Sequence[Value]) -> StatefulModule:
    found = source.find(path, name)
    if isinstance(found, StatefulModule):
        return found
    if not callable(found):
        raise UsageError(
            f"{name} has the type {type(found).__name__}",
            "Name a function, a torch.nn.Module, or what ireeharness.export.stateful_module "
            "returns.",
        )
    if any(value.dtype.endswith(("i64", "f64")) and not value.scalar for value in inputs):
        jax.config.update("jax_enable_x64", True)
    # A bare number has no width of its own, so it takes JAX's default one.
    examples = [
        jax.ShapeDtypeStruct(v.array.shape, canonicalize_dtype(v.array.dtype)) for v in inputs
    ]
    return stateful_module((), {"main": (lambda state, *xs: (state, found(*xs)), examples)})


def _arguments(method: Method, inputs: Sequence[Value]) -> tuple[Value, ...]:
    """The user's inputs as tensors, or else the examples that the module was traced with."""
    wanted = [Value.of(np.broadcast_to(np.zeros((), a.dtype), a.shape)) for a in method.arguments]
    if not inputs and not any(isinstance(e, jax.ShapeDtypeStruct) for e in method.examples):
        pairs = zip(method.examples, method.arguments, strict=True)
        return tuple(Value.of(np.asarray(example, kind.dtype)) for example, kind in pairs)
    given = [
        Value.of(value.array.astype(like.array.dtype)) if value.scalar else value
        for value, like in zip(inputs, wanted, strict=False)
    ]
    for value, number in zip(given, inputs, strict=False):
        if number.scalar and not dtypes.is_float(value.dtype) and value.array != number.array:
            raise UsageError(f"The input {number.spell()} does not fit in {value.dtype}")
    if len(inputs) != len(wanted) or any(
        (a.array.shape, dtypes.signless(a.dtype)) != (b.array.shape, dtypes.signless(b.dtype))
        for a, b in zip(given, wanted, strict=True)
    ):
        raise UsageError(
            f"{method.name} takes ({', '.join(value.type for value in wanted)}), "
            f"and was given ({', '.join(value.type for value in inputs)})",
            "Give one --input of that type for each.",
        )
    return tuple(given)


def _trains(method: Method) -> bool:
    """Whether it updates the state, and its first result could be a loss."""
    _, results = method.traced.out_info
    if not (method.writes and results):
        return False
    return bool(results[0].shape == () and jnp.issubdtype(results[0].dtype, jnp.floating))
