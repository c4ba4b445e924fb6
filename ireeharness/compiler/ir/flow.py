"""Reads and rewrites a program as `iree-compile --compile-to=flow` prints it.

There each kernel is an executable of its own, and each launch is one line. The text is the same in
every release where the compiler's Python bindings are not, and the compiler checks what comes out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ireeharness.compiler.ir.syntax import SYMBOL, VALUE, body, split, tensor_types

_LAUNCH = re.compile(rf"\s*(?:%\S+ = )?flow\.dispatch @({SYMBOL})::@({SYMBOL})(.*)")
_CALL = re.compile(r"(\[.*?\])?\((.*?)\)(?: \{.*\})?")
_VALUE = re.compile(VALUE)
_CONSTANT = re.compile(rf"\s*({VALUE}) = (arith\.constant (?!dense).*)")
_FUNCTION = re.compile(r"\s*(?:(?:util|func)\.func|util\.initializer)\b")
_PUBLIC = re.compile(rf"  (?:util|func)\.func (?:public )?@({SYMBOL})")
_TENSOR = re.compile(r"(tensor<.*>)(?:\{(.*)\})?")
_KERNEL_BODY = re.compile(r"\s*func\.func .*\{$")

ARM, READ = "ireeharness_arm", "ireeharness_read"


@dataclass(frozen=True)
class Launch:
    """A kernel with the types that it is launched with. Its values are numbered: `%v0`, `%v1`..."""

    executable: str
    name: str
    operation: str
    arguments: tuple[tuple[str, str], ...]
    """The values that vary, with their types; a dynamic one ends with its sizes, as `{%v2}`."""
    constants: tuple[tuple[str, str], ...]
    results: tuple[str, ...]


@dataclass(frozen=True)
class Site:
    line: int
    values: dict[str, str]
    """What the program calls each of the launch's values there."""


class Program:
    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self.launches: dict[Launch, list[Site]] = {}
        """In the program's order."""
        constants: dict[str, str] = {}
        for number, line in enumerate(self._lines):
            if _FUNCTION.match(line):
                constants = {}
            elif constant := _CONSTANT.fullmatch(line):
                constants[constant[1]] = constant[2]
            elif (match := _LAUNCH.fullmatch(line)) and (found := _launch(match, constants)):
                self.launches.setdefault(found[0], []).append(Site(number, found[1]))

    @property
    def dispatches(self) -> int:
        return sum(map(len, self.launches.values()))

    @property
    def functions(self) -> list[str]:
        return [match[1].strip('"') for line in self._lines if (match := _PUBLIC.match(line))]

    def alone(self, launch: Launch) -> str:
        """A program whose `main` takes the launch's arguments and makes only that launch."""
        start, end = self._executable(launch)
        arguments = ", ".join(f"{name}: {_bare(kind)}" for name, kind in launch.arguments)
        types = ", ".join(launch.results)
        count = len(launch.results)
        results = ", ".join(f"%result#{index}" for index in range(count))
        lines = [
            "module {",
            *self._lines[start : end + 1],
            f"  func.func @main({arguments}) -> ({types}) {{",
            *(f"    {name} = {value}" for name, value in launch.constants),
            f"    {f'%result:{count} = ' if count else ''}{launch.operation}",
            f"    return{f' {results} : {types}' if count else ''}",
            "  }",
            "}",
        ]
        # The compiler adds a summary to the name again.
        return "\n".join(lines).replace(launch.name, launch.executable.strip('"')) + "\n"

    def recording(self, launches: Sequence[Launch], disarm: bool = False) -> str:
        """The program, with two more functions for launch N of these.

        `ireeharness_arm_N(k)` chooses its kth execution from then on. `ireeharness_read_N()` gives
        k less the number of executions, and then the arguments of that one, each tensor as the
        first of a pair. With `disarm`, these kernels do nothing, so that none ends the process.
        """
        edits: dict[int, list[str]] = {}
        ahead, behind = [], []
        for number, launch in enumerate(launches):
            slots = [(f"@ireeharness_{number}_left", "i32")]
            slots += [
                (f"@ireeharness_{number}_{index}", _stored(kind))
                for index, (_, kind) in enumerate(launch.arguments)
            ]
            ahead += [f"  util.global private mutable {slot} : {kind}" for slot, kind in slots]
            behind += _accessors(number, slots, self._dialect)
            for site in self.launches[launch]:
                edits[site.line] = [*_record(launch, site, slots), self._lines[site.line]]
            if disarm:
                edits |= {line: [] for line in self._kernel_body(launch)}
        first = next(i for i, line in enumerate(self._lines) if line.startswith("module"))
        edits[first] = [self._lines[first], *ahead]
        edits[self._closing(first)] = [*behind, "}"]
        return "\n".join(new for i, line in enumerate(self._lines) for new in edits.get(i, [line]))

    @property
    def _dialect(self) -> str:
        return "util" if any(line.startswith("  util.func") for line in self._lines) else "func"

    def _executable(self, launch: Launch) -> tuple[int, int]:
        opening = re.compile(rf"\s*flow\.executable (?:\w+ )?@{re.escape(launch.executable)} ")
        start = next(i for i, line in enumerate(self._lines) if opening.match(line))
        return start, self._closing(start)

    def _kernel_body(self, launch: Launch) -> range:
        """All of it but its `return`."""
        start = next(
            i for i in range(*self._executable(launch)) if _KERNEL_BODY.match(self._lines[i])
        )
        return range(start + 1, self._closing(start) - 1)

    def _closing(self, start: int) -> int:
        return start + 1 + len(list(body(self._lines[start], iter(self._lines[start + 1 :]))))


def _launch(
    match: re.Match[str], constants: dict[str, str]
) -> tuple[Launch, dict[str, str]] | None:
    """`None` for a launch that is not of tensors and numbers alone."""
    names = {old: f"%v{i}" for i, old in enumerate(dict.fromkeys(_VALUE.findall(match[3])))}
    rest = _VALUE.sub(lambda value: names[value[0]], match[3])
    # A type's encoding can hold brackets, colons and arrows of its own.
    call, *signature = split(rest, " : ")
    parts, sides = _CALL.fullmatch(call), split(" : ".join(signature), " -> ")
    if not parts or len(sides) != 2 or "!" in sides[0]:
        return None
    taken, given = sides
    types = dict.fromkeys(names.values(), "index")  # the workload and the sizes
    types |= dict(zip(split(parts[2]), split(taken[1:-1]), strict=True))
    fixed = {names[old]: constants[old] for old in names if old in constants}
    listed = given[1:-1] if given.startswith("(") else given
    results = [split(result, " as ")[-1] for result in split(listed)]
    launch = Launch(
        match[1],
        match[2].strip('"'),
        # Where it is to run is a name in the old program.
        f"flow.dispatch @{match[1]}::@{match[2]}{parts[1] or ''}({parts[2]}) : {taken} -> {given}",
        tuple((name, kind) for name, kind in types.items() if name not in fixed),
        tuple(fixed.items()),
        tuple(_bare(types.get(result.partition("{")[0], result)) for result in results),
    )
    return launch, {new: old for old, new in names.items()}


def _bare(kind: str) -> str:
    return tensor[1] if (tensor := _TENSOR.fullmatch(kind)) else kind


def _stored(kind: str) -> str:
    return "!hal.buffer_view" if kind.startswith("tensor<") else kind


def _record(launch: Launch, site: Site, slots: list[tuple[str, str]]) -> list[str]:
    at, counter = f"%ih{site.line}", slots[0][0]
    lines = [
        f"{at}_start = arith.constant 0 : index",
        f"{at}_zero = arith.constant 0 : i32",
        f"{at}_one = arith.constant 1 : i32",
        f"{at}_left = util.global.load {counter} : i32",
        f"{at}_next = arith.subi {at}_left, {at}_one : i32",
        f"util.global.store {at}_next, {counter} : i32",
        f"{at}_now = arith.cmpi eq, {at}_left, {at}_zero : i32",
    ]
    for index, ((name, kind), (slot, stored)) in enumerate(
        zip(launch.arguments, slots[1:], strict=True)
    ):
        here, value = f"{at}_{index}", site.values[name]
        if kind != stored:
            kind = _VALUE.sub(lambda size: site.values[size[0]], kind)
            lines += _copy(here, value, kind, f"{at}_start")
            value = f"{here}_view"
        lines += [
            f"{here}_old = util.global.load {slot} : {stored}",
            f"{here}_new = arith.select {at}_now, {value}, {here}_old : {stored}",
            f"util.global.store {here}_new, {slot} : {stored}",
        ]
    return [f"    {line}" for line in lines]


def _copy(here: str, value: str, kind: str, zero: str) -> list[str]:
    """Into the first half of a tensor of twice its size.

    The compiler would elide a plain clone, and a dispatch that works in place then changes it.
    """
    one, two = (kind.replace("tensor<", f"tensor<{size}x", 1) for size in (1, 2))
    origin = ", ".join([zero] * len(next(tensor_types(one)).dimensions))
    return [
        f"{here}_one = flow.tensor.reshape {value} : {kind} -> {one}",
        f"{here}_two = flow.tensor.empty : {two}",
        f"{here}_copy = flow.tensor.update {here}_one, {here}_two[{origin}] : {one} "
        f"-> {here}_two as {two}",
        f"{here}_view = hal.tensor.export {here}_copy : {two} -> !hal.buffer_view",
    ]


def _accessors(number: int, slots: list[tuple[str, str]], dialect: str) -> list[str]:
    types = ", ".join(kind for _, kind in slots)
    stub = "attributes {iree.abi.stub}"
    return [
        f"  {dialect}.func @{ARM}_{number}(%k: i32) {stub} {{",
        f"    util.global.store %k, {slots[0][0]} : i32",
        f"    {dialect}.return",
        "  }",
        f"  {dialect}.func @{READ}_{number}() -> ({types}) {stub} {{",
        *(f"    %{i} = util.global.load {slot} : {kind}" for i, (slot, kind) in enumerate(slots)),
        f"    {dialect}.return {', '.join(f'%{i}' for i in range(len(slots)))} : {types}",
        "  }",
    ]
