"""The compiler's Python bindings, as far as every release has them alike.

All but `call` is only for a child.
"""

import sys
from pathlib import Path
from typing import Any

from ireeharness.errors import CannotTest
from ireeharness.host import releases
from ireeharness.host.warm import call_in_warm_child

FUNCTIONS = ("func.func", "util.func")


def call(target: str, site: Path, /, **arguments: object) -> Any:
    """Calls `module:function` with `site`, in a child that has loaded no other bindings."""
    group = None if site == releases.get().site("compiler") else site
    return call_in_warm_child(target, group, site=site, **arguments)


def load(site: Path) -> Any:
    """`iree.compiler.ir`. `site` is the folder of the release whose syntax the program has."""
    if str(site) not in sys.path:
        sys.path.insert(0, str(site))
    from iree.compiler import ir

    return ir


def parse(site: Path, source: Path) -> Any:
    data = source.read_bytes().removeprefix(b"\xef\xbb\xbf")
    load(site).Context.current.allow_unregistered_dialects = True  # as iree-compile does
    try:
        return load(site).Module.parse(data)
    except Exception as error:  # its class differs between releases
        raise CannotTest(f"The compiler's bindings cannot read it: {str(error)[:200]}") from error


def children(op: Any) -> list[Any]:
    blocks = [block for region in op.regions for block in region.blocks]
    return [child.operation for block in blocks for child in block.operations]


def has_body(op: Any) -> bool:
    return op.name in FUNCTIONS and len(op.regions[0].blocks) > 0


def body(function: Any) -> Any:
    return function.regions[0].blocks[0]


def attribute(op: Any, name: str) -> Any:
    return op.attributes[name] if name in op.attributes else None  # noqa: SIM401 - it has no get
