"""Makes one call's inputs. Where they may be invalid, it asks the reference about several."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ireeharness.compiler import flags
from ireeharness.compiler.tools import compiler_of
from ireeharness.errors import CannotTest, InputRefused, MachineTrouble, UsageError
from ireeharness.frontends.inputs import elements, sizes
from ireeharness.frontends.inputs.needs import Declaration
from ireeharness.host import stopping
from ireeharness.reference.choice import reference_for
from ireeharness.reference.xla import XlaReference
from ireeharness.results import Lane
from ireeharness.workload import NULL, Call, Value, Workload, dtypes
from ireeharness.workload.options import WorkloadOptions
from ireeharness.workload.spec import Input
from ireeharness.workload.values import MAX_BYTES, RANDOM

_SHOWN = 6
_SECONDS_TO_CONFIRM = 90.0
# A reference that cannot run the program at all fails in the same words for any inputs.
_SAME_FAILURES = 3


class NoValidInputs(UsageError):
    pass


@dataclass(frozen=True)
class Made:
    inputs: tuple[Input, ...]
    note: str
    doubt: str | None
    """Why they may be invalid, if nothing could confirm them."""


def is_random(given: Input) -> bool:
    return isinstance(given, Value) and given.is_random


class Maker:
    def __init__(
        self,
        workload: Workload,
        call: Call,
        declaration: Declaration,
        options: WorkloadOptions,
        lane: Lane,
    ) -> None:
        self._workload, self._call, self._declaration = workload, call, declaration
        self._seed, self._lane = options.seed, lane
        self._wanted = [number for number, given in enumerate(call.inputs) if is_random(given)]
        self._needs = [(declaration.arguments[n].name, declaration.needs[n]) for n in self._wanted]
        dynamic = sizes.symbols(declaration)
        names = list(dict.fromkeys(symbol.name for symbol in dynamic.values()))
        if RANDOM in call.inputs:  # or else a front end has chosen the shapes, by its own names
            sizes.check_names(options.dims, names, declaration.function)
        self._fixed = dict(options.dims)
        for (number, axis), symbol in dynamic.items():
            given = call.inputs[number]
            if isinstance(given, Value) and given is not RANDOM and axis < given.array.ndim:
                size = given.array.shape[axis]
                self._fixed[symbol.name] = (size - symbol.offset) // symbol.factor
        self._open = [name for name in names if name not in self._fixed]

    def make(self) -> Made:
        doubt, (first, _) = self._doubt(), next(self._tries())
        if doubt is None:
            return self._made(first, "varied")
        failures: list[CannotTest | UsageError] = []
        with stopping.within(_SECONDS_TO_CONFIRM):
            for chosen, care in self._tries():
                made = self._made(chosen, care)
                if not (failure := self._confirm(made.inputs)):
                    return made
                failures.append(failure)
                same = sum(earlier.cause == failure.cause for earlier in failures)
                if isinstance(failure, stopping.OutOfTime) or same > _SAME_FAILURES:
                    break
        refusal = next((error for error in failures if isinstance(error, InputRefused)), None)
        if refusal or any(need.shapes for _, need in self._needs):
            dims = ", or set their sizes with --dim NAME=SIZE" if self._open else ""
            raise NoValidInputs(
                f"No valid inputs could be made for {self._declaration.function}: "
                f"{refusal.cause if refusal else doubt}",
                f"Its signature is {self._declaration.signature}. "
                f"Give one --input for each, with `random` for those that can be made{dims}.",
            )
        made, doubt = self._made(first, "zeros"), f"{doubt}, and nothing could confirm them"
        return Made(made.inputs, f"{made.note} They may be invalid: {doubt}.", doubt)

    def _doubt(self) -> str | None:
        """Why the first inputs that we make may be invalid."""
        doubts = [f"{name} decides a shape in {n.shapes}" for name, n in self._needs if n.shapes]
        doubts += [
            f"{need.unbounded} may take an index or a divisor from {name}"
            for name, need in self._needs
            if need.unbounded
        ]
        doubts += [f"the program may need another size for {name}" for name in self._open]
        return next(iter(doubts), None)

    def _tries(self) -> Iterator[tuple[sizes.Sizes, elements.Care]]:
        unsure = any(need.shapes or need.unbounded for _, need in self._needs)
        cares = elements.CARES if unsure else elements.CARES[:1]
        return product(sizes.choices(self._declaration, self._fixed), cares)

    def _made(self, chosen: sizes.Sizes, care: elements.Care) -> Made:
        inputs = list(self._call.inputs)
        for number in self._wanted:
            argument, like = self._declaration.arguments[number], inputs[number]
            assert isinstance(like, Value)
            shape, dtype, storage = like.array.shape, like.dtype, like.storage
            if like is RANDOM:
                shape, storage = sizes.shape_of(self._declaration, number, chosen), False
                dtype = argument.dtype if argument.scalar else self._as_compiled(argument.dtype)
            if math.prod(size or 1 for size in shape) * dtypes.to_numpy(dtype).itemsize > MAX_BYTES:
                raise NoValidInputs(f"{argument.name} would be over 1 TiB", "Use smaller sizes.")
            random = np.random.default_rng([self._seed, number])
            array = elements.draw(shape, dtype, self._declaration.needs[number], care, random)
            inputs[number] = Value(array, dtype, argument.scalar, storage)
        return Made(tuple(inputs), self._note(chosen, inputs), None)

    def _as_compiled(self, dtype: str) -> str:
        """A compiler that demotes a 64-bit type does so in the signature too, but for torch's."""
        if dtype not in ("f64", "i64") or self._workload.is_prebuilt:
            return dtype
        if not isinstance(reference_for(self._workload.program), XlaReference):
            return dtype
        demoted = compiler_of(self._lane).demoted_types(flags.of_user(self._workload, self._lane))
        return f"{dtype[0]}32" if dtype in demoted else dtype

    def _confirm(self, inputs: tuple[Input, ...]) -> CannotTest | UsageError | None:
        """`None` if the reference runs the call, and gets results of the declared shapes."""
        reference, call = self._workload.reference, Call(self._call.function, inputs)
        if reference is None or not all(isinstance(given, Value) for given in inputs):
            return CannotTest("Nothing can run this call alone")
        try:
            results = reference.results(replace(self._workload, calls=(call,)))
        except MachineTrouble:
            raise
        except (CannotTest, UsageError) as error:
            return error
        for result, dims in zip(results.get(0, ()), self._declaration.results, strict=False):
            if not (result is NULL or dims is None or _fits(result.array.shape, dims)):
                return InputRefused(f"they give a {result.type}, which is not the declared result")
        return None

    def _note(self, chosen: sizes.Sizes, inputs: Sequence[Input]) -> str:
        made = zip(self._needs, (inputs[number] for number in self._wanted), strict=True)
        listed = [f"{name} {value.type}" for (name, _), value in made if isinstance(value, Value)]
        listed[_SHOWN:] = [f"and {len(listed) - _SHOWN} more"] if listed[_SHOWN:] else []
        dims = " ".join(f"--dim {name}={size}" for name, size in chosen.items())
        return (
            f"These inputs were made from the signature and --seed {self._seed}: "
            f"{', '.join(listed)}.{f' The sizes are {dims}.' if dims else ''}"
        )


def _fits(shape: Sequence[int], dims: Sequence[int | str]) -> bool:
    pairs = zip(dims, shape, strict=False)
    return len(dims) == len(shape) and all(dim in ("?", size) for dim, size in pairs)
