"""Runs a stateful module's own Python functions in JAX: the reference for its compiled form."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ireeharness.export.method import Method
from ireeharness.export.module import StatefulModule
from ireeharness.export.recipe import READ_STATE
from ireeharness.export.state import Slot
from ireeharness.reference import tensors
from ireeharness.reference.job import Parameters


class Interpreter:
    def __init__(self, module: StatefulModule, parameters: Parameters) -> None:
        self._module = module
        self._held = [_first_value(slot, parameters) for slot in module.slots]
        self._jitted = {name: _jit(method) for name, method in module.methods.items()}

    def call(self, function: str, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        name = function.rpartition(".")[2]
        if name == READ_STATE:
            return [np.array(value) for value in self._held]
        method = self._module.methods[name]
        arguments = [
            tensors.as_type(array, kind.dtype)
            for array, kind in zip(inputs, method.arguments, strict=True)
        ]
        replaced = {i: self._held[i] for i in method.writes}
        kept = {i: value for i, value in enumerate(self._held) if i not in replaced}
        written, results = jax.block_until_ready(self._jitted[name](replaced, kept, arguments))
        for i, value in zip(method.writes, written, strict=True):
            self._held[i] = value
        return [np.array(result) for result in results]


def _jit(method: Method) -> Callable[..., Any]:
    def run(replaced: dict[int, Any], kept: dict[int, Any], arguments: list[Any]) -> Any:
        return method.flat([value for _, value in sorted((replaced | kept).items())], arguments)

    return jax.jit(run, donate_argnums=0, keep_unused=True)


def _first_value(slot: Slot, parameters: Parameters) -> jax.Array:
    if slot.source is None:
        return jnp.zeros(slot.held.shape, slot.held.dtype)
    if slot.array is not None and all(scope != slot.source[0] for scope, _ in parameters):
        return jnp.array(slot.array)
    return jnp.array(tensors.parameter(parameters, *slot.source, slot.held.shape, slot.held.dtype))
