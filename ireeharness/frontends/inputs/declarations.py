"""Finds what a workload's functions take, without compiling them."""

import functools
import mmap
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.frontends.inputs import types
from ireeharness.frontends.inputs.needs import Declaration, Need
from ireeharness.host import cache
from ireeharness.host.warm import call_in_warm_child
from ireeharness.workload import Call, Value, Workload, binding, dtypes, vmfb
from ireeharness.workload.spec import Argument

_OPENING = rb"(?m)^[^/\n]{0,200}?\.func\s+(?:public\s+)?@%s\s*\("
_CLOSING = re.compile(rb"\)\s*(?:->|attributes|\{)")
_ARGUMENT = re.compile(rb"%[\w$.-]+\s*:")


class Declarations:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self.of = functools.cache(self._read)
        self._skimmed = functools.cache(self._skim)

    def seems_to_take(self, function: str, inputs: int) -> bool:
        """A cheap guess, which spares nearly every run the child that `of` starts."""
        if self._workload.is_prebuilt:  # its calls are checked at once, when it is loaded
            return inputs > 0
        if self._workload.signature is not None:
            return inputs == len(self._workload.signature)
        return inputs == self._skimmed(function)

    def _skim(self, function: str) -> int | None:
        name = re.escape(function.removeprefix("@") or "main").encode(errors="replace")
        with (
            self._workload.program.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        ):
            opening = re.search(_OPENING % name, text)
            closing = opening and _CLOSING.search(text, opening.end())
            if not (opening and closing):
                return None
            return len(_ARGUMENT.findall(text, opening.end(), closing.start()))

    def _read(self, function: str) -> Declaration | None:
        """`None` if it cannot be read, or takes something that cannot be made."""
        workload = self._workload
        if workload.is_prebuilt:
            return _of_module(workload.program, function)
        arguments = {"program": workload.program, "function": function}
        code = sorted(Path(__file__).parent.glob("*.py"))
        found: Declaration | None = cache.remember(
            "signatures",
            cache.key(arguments, code, version("iree-base-compiler")),
            f"Reading the signature of {workload.name}",
            lambda: call_in_warm_child(f"{__package__}.uses:declare", **arguments),
        )
        if found and workload.signature and len(workload.signature) == len(found.arguments):
            found.arguments = list(map(_named, found.arguments, workload.signature))
        return found


def of_values(call: Call) -> Declaration:
    """For a function of which nothing is known but the types that the user gave."""
    typed = [
        Argument(f"input{number}", given.array.shape, given.dtype)
        if isinstance(given, Value)
        else Argument(f"input{number}", (), "f32")
        for number, given in enumerate(call.inputs)
    ]
    return Declaration(call.function, typed, _unknown_needs(typed))


def _named(own: Argument, named: Argument) -> Argument:
    dims = own.dims
    if len(named.dims) == len(dims):
        dims = tuple(b if a == "?" else a for a, b in zip(dims, named.dims, strict=True))
    return own._replace(name=named.name, dims=dims)


def _of_module(path: Path, name: str) -> Declaration | None:
    try:
        _, function = binding.find(name, [vmfb.read(path)])
    except UsageError:  # it may be a companion's
        return None
    read = [types.read(text, f"input{n}") for n, text in enumerate(binding.input_types(function))]
    if function.takes_batch or len(arguments := list(filter(None, read))) != len(read):
        return None
    return Declaration(function.name, arguments, _unknown_needs(arguments))


def _unknown_needs(arguments: Sequence[Argument]) -> list[Need]:
    return [Need(unbounded=None if dtypes.is_float(a.dtype) else "the program") for a in arguments]
