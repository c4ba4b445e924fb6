"""Compiles and runs StableHLO text on XLA's CPU backend."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.extend
import numpy as np
from iree.compiler import ir
from jax.interpreters import mlir as jax_mlir
from jaxlib.mlir import ir as jax_ir
from numpy.typing import NDArray


@functools.lru_cache(maxsize=2)  # the search for an op runs one program on each step's values
def load(text: str) -> Any:
    backend = jax.extend.backend.get_backend("cpu")
    options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
    # By default XLA may keep a narrow float in a wider type, which the program does not say.
    options.env_option_overrides = [("xla_allow_excess_precision", False)]
    return backend.compile_and_load(text, backend.devices()[:1], options)


def execute(executable: Any, arrays: Sequence[Any]) -> list[jax.Array]:
    return list(executable.execute([jax.device_put(array) for array in arrays]))


def constant(attribute: Any) -> NDArray[Any]:
    """The value of a `dense<...>` attribute."""
    return _constant(*(str(part).replace("index>", "i64>") for part in (attribute, attribute.type)))


@functools.cache
def _constant(attribute: str, kind: str) -> NDArray[Any]:
    body = f"%c = stablehlo.constant {attribute}\n return %c : {kind}"
    return np.asarray(execute(load(f"func.func @main() -> {kind} {{ {body} }}"), [])[0])


def with_static_shapes(module: Any) -> Any:
    """The module again, with the shapes of its arguments carried through its body."""
    refined = jax.extend.mlir.refine_polymorphic_shapes(
        str(module).encode(), enable_shape_assertions=True, validate_static_shapes=True
    )
    return _from_jax(refined)


def from_portable_artifact(data: bytes) -> Any:
    """The module in what `jax.export` serializes."""
    with jax_mlir.make_ir_context():
        return ir.Module.parse(str(jax.extend.mlir.deserialize_portable_artifact(data)))


def _from_jax(bytecode: bytes) -> Any:
    with jax_mlir.make_ir_context():
        return ir.Module.parse(str(jax_ir.Module.parse(bytecode)))
