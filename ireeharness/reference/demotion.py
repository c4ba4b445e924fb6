"""Asks a lane's compiler which 64-bit types it narrows, which varies with release and flags."""

import functools

from ireeharness.host import cache, child, releases
from ireeharness.results.lane import Lane

_TYPES = ("f64", "i64")
_PROGRAM = "".join(
    f"func.func @of_{name}(%x: tensor<3x{name}>) -> tensor<3x{name}> {{\n"
    f"  %y = stablehlo.multiply %x, %x : tensor<3x{name}>\n"
    f"  return %y : tensor<3x{name}>\n}}\n"
    for name in _TYPES
)


@functools.cache
def demoted_types(lane: Lane) -> tuple[str, ...]:
    compiler = releases.get(lane.iree).tool("iree-compile")
    program = cache.store("references", "wide.mlir", _PROGRAM.encode())
    flags = [flag for flag in lane.compile_flags if "demote" in flag]
    ended = child.run(
        [compiler, program, "--iree-hal-target-backends=vmvx", "--compile-to=flow", *flags],
        timeout=120,
    )
    if ended.returncode:  # releases too old to read this demoted both
        return _TYPES
    return tuple(name for name in _TYPES if f"tensor<3x{name[0]}32>" in ended.output)
