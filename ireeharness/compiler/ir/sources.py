"""Finds the user's source line or ONNX node behind a dispatch, in the compiler's dump.

A library of kernels has a line for each too, but that is the outermost caller's.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ireeharness.compiler.ir.syntax import STDIN, STREAM_DISPATCH, indent, unescape
from ireeharness.results import nodes

_ALIAS = re.compile(r"(#loc\d*) = loc\((.*)\)$")
_LOCATION = re.compile(r" loc\((#loc\d*)\)$")
_PART = re.compile(r'(#loc\d*)|"((?:[^"\\]|\\.)*)"(?::(\d+))?')
_KERNEL = re.compile(r'func\.func @"?([^\s"(]+)"?\((.*)')
_BINDING = re.compile(r"(%\w+): !stream\.binding")
_VIEW = re.compile(r"(%\w+) = (?:stream\.binding\.subspan|\w+\.dispatch\.tensor\.load) (%\w+)")
# The operations that take an address from data, with the tensor that they index.
_INDEXING = re.compile(
    r"tensor\.extract (%\w+)\[[^\]]|\.gather\b.*?ins\((%\w+)|\.scatter\b.*outs\((%\w+)"
)
# Equal ones are merged across the program, so their locations may be those of any other node.
_SHARED = re.compile(r" = (?:arith\.constant|tensor\.empty)\b")
_LIBRARY = re.compile(r"[/\\](?:site|dist)-packages[/\\](?!ireeharness[/\\])")


@dataclass
class _Kernel:
    location: str | None = None
    indexing: list[tuple[int | None, str]] = field(default_factory=list)
    """Pairs of a binding and the location of an operation that indexes it."""
    uses: list[str] = field(default_factory=list)
    inner: list[str] = field(default_factory=list)
    """The locations of its operations."""


class Sources:
    def __init__(self, lines: Iterable[str], program: Path) -> None:
        """`program` is what the compiler read from its standard input."""
        self._program = program
        self._aliases: dict[str, str] = {}
        self._kernels: dict[str, _Kernel] = {}
        self._read(iter(lines))

    def line_of(self, dispatch: str, binding: int | None = None) -> str | None:
        """That of the gather or scatter in a fused dispatch, on `binding` if one is given.

        For an ONNX model, it names all the nodes that may be meant.
        """
        kernel = self._kernels.get(dispatch, _Kernel())
        suspects = [at for index, at in kernel.indexing if binding in (None, index)]
        named = self._nodes(suspects) if binding is not None else []
        if named := named or self._nodes([*suspects, kernel.location, *kernel.inner]):
            elsewhere = self._nodes(kernel.uses) if len(set(kernel.uses)) > 1 else []
            return nodes.one_of(list(dict.fromkeys(named + elsewhere)))
        return next(filter(None, map(self._resolve, [*suspects, kernel.location])), None)

    def other_lines(self, dispatch: str) -> list[str]:
        """Equal dispatches share one kernel, so a fault in it may be that of any of these."""
        kernel = self._kernels.get(dispatch, _Kernel())
        lines = dict.fromkeys(filter(None, map(self._resolve, kernel.uses)))
        return [line for line in lines if line != self._resolve(kernel.location)]

    def dispatches_at(self, source: str) -> list[str]:
        """Those that have an op of that line or node."""

        def has(kernel: _Kernel) -> bool:
            inner = dict.fromkeys(kernel.inner)
            named = (node.source for node in self._nodes(inner))
            return source in named or source in map(self._resolve, inner)

        return [name for name, kernel in self._kernels.items() if has(kernel)]

    def spell(self, source: str) -> str:
        """`file:line`, with the program's path where the compiler did not know it."""
        return f"{self._program}{source[len(STDIN) :]}" if source.startswith(STDIN) else source

    def _read(self, lines: Iterator[str]) -> None:
        kernel, bindings = _Kernel(), dict[str, int]()
        # An operation with a region has its location after the closing brace.
        pending: dict[int, tuple[str, _Kernel, int | None]] = {}
        for line in lines:
            text, depth = line.strip(), indent(line)
            if alias := _ALIAS.match(text):
                self._aliases[alias[1]] = alias[2]
            elif start := _KERNEL.match(text):
                kernel = self._kernels.setdefault(start[1], _Kernel())
                bindings = {name: i for i, name in enumerate(_BINDING.findall(start[2]))}
                pending[depth] = ("kernel", kernel, None)
            elif (view := _VIEW.match(text)) and view[2] in bindings:
                bindings[view[1]] = bindings[view[2]]
            elif indexing := _INDEXING.search(text):
                tensor = indexing[indexing.lastindex or 0]
                pending[depth] = ("indexing", kernel, bindings.get(tensor))
            elif use := STREAM_DISPATCH.match(text):
                pending[depth] = ("use", self._kernels.get(use[1].strip('"'), _Kernel()), None)
            in_kernel = any(role == "kernel" for role, _, _ in pending.values())
            if in_kernel and not _SHARED.search(text) and (at := _LOCATION.search(text)):
                kernel.inner.append(at[1])
            if depth in pending and not text.startswith("^") and (at := _LOCATION.search(text)):
                role, owner, binding = pending.pop(depth)
                if role == "kernel":
                    owner.location = at[1]
                elif role == "use":
                    owner.uses.append(at[1])
                else:
                    owner.indexing.append((binding, at[1]))

    def _resolve(self, location: str | None) -> str | None:
        line = _own_line(self._parts(location or "", set()))
        return line and self.spell(line)

    def _nodes(self, locations: Iterable[str | None]) -> list[nodes.Node]:
        seen = set[str]()
        parts = (part for location in locations for part in self._parts(location or "", seen))
        return list(dict.fromkeys(filter(None, (nodes.parse(name) for name, _ in parts))))

    def _parts(self, location: str, seen: set[str]) -> Iterator[tuple[str, int]]:
        """Each file with its line, and each name with 0. Callees come before their callers."""
        for alias, path, line in _PART.findall(location):
            if alias and alias not in seen:
                seen.add(alias)
                yield from self._parts(self._aliases.get(alias, ""), seen)
            elif path:
                yield unescape(path), int(line or 0)


def user_source(places: Sequence[tuple[str, int]]) -> str | None:
    """The ONNX nodes or the line that a location stands for. A place that is a name has line 0."""
    named = list(dict.fromkeys(filter(None, (nodes.parse(name) for name, _ in places))))
    return nodes.one_of(named) if named else _own_line(places)


def _own_line(places: Iterable[tuple[str, int]]) -> str | None:
    """The innermost frame that is the user's own, rather than an installed library's."""
    frames = [f"{path}:{line}" for path, line in places if line]
    return next(iter([frame for frame in frames if not _LIBRARY.search(frame)] or frames), None)
