"""Decides what a model is called with: the user's inputs, its author's examples, or a guess."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from ireeharness.errors import UsageError
from ireeharness.export import source
from ireeharness.export.torch_child import guess
from ireeharness.export.torch_child.layout import Layout, Slot
from ireeharness.export.torch_child.model import Model, required
from ireeharness.reference.torch_child import arrays
from ireeharness.units import count
from ireeharness.workload import Value, values

_HOW = "Give one --input for each argument, such as --input 1x3x224x224xf32=random."
_UNKNOWN = Slot((), None)


class Arguments(NamedTuple):
    layout: Layout
    inputs: tuple[Value, ...]
    """One for each of its slots."""


def choose(model: Model) -> Arguments:
    """It adds to the model's notes what it has assumed."""
    request, example = model.request, _example(model)
    given = () if request.inputs == (values.RANDOM,) else request.inputs
    if example and not given and not request.dims:
        model.notes.append(f"{request.label} was exported for its example_inputs.")
        made = tuple(_to_be_made(slot) for slot in example.layout.slots)
        return Arguments(example.layout, made) if request.inputs else example
    if example and len(given) == len(example.inputs) and not any(v.scalar for v in given):
        pairs = zip(given, example.layout.slots, strict=True)
        slots = [slot if value is values.RANDOM else _slot(value) for value, slot in pairs]
        layout = example.layout.holding(slots)
    else:
        layout = _given(model, given) if given else _unknown(model)
    tensors = [value for value in given if not value.scalar] or [values.RANDOM] * len(layout.slots)
    if unknown := [index for index, slot in enumerate(layout.slots) if slot is _UNKNOWN]:
        layout = _guessed(model, layout, unknown)
    elif request.dims:
        raise UsageError("--dim is for inputs whose type is not given", "Leave it out.")
    else:
        _require_runnable(model, layout)
    pairs = zip(tensors, layout.slots, strict=True)
    return Arguments(layout, tuple(_to_be_made(s) if v is values.RANDOM else v for v, s in pairs))


def as_values(tree: Any) -> tuple[Value, ...]:
    leaves = (leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor))
    return tuple(Value.of(arrays.to_array(leaf)) for leaf in leaves)


def _example(model: Model) -> Arguments | None:
    """The file's own `example_inputs` may be meant for another of its models, so it must fit."""
    found, is_own = model.examples, model.examples is not None
    if not is_own:
        found = getattr(source.imported(model.request.path), "example_inputs", None)
    if (found := found() if callable(found) else found) is None:
        return None
    args, kwargs = found if isinstance(found, list | tuple) else (found,), dict[str, Any]()
    if isinstance(found, Mapping):
        names = {parameter.name for parameter in model.parameters}
        args, kwargs = ((), dict(found)) if names & set(found) else (args, {})
    elif len(args) == 2 and isinstance(args[0], tuple) and isinstance(args[1], dict):
        args, kwargs = args
    example = Arguments(Layout.of(args, kwargs), as_values((args, kwargs)))
    if is_own:
        return example
    try:
        with _buffers_kept(model):
            example.layout.call(model.target, [arrays.to_tensor(v.array) for v in example.inputs])
    except Exception as error:
        if not model.request.inputs:
            cause = source.describe(error, model.request.path, model.request.name)
            model.notes.append(f"The file's example_inputs were not used, since {cause}")
        return None
    return example


def _given(model: Model, given: Sequence[Value]) -> Layout:
    parameters = model.parameters
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    unlimited = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    if len(given) < len(required(named)) or (len(given) > len(named) and not unlimited):
        listed = ", ".join(p.name if p.default is p.empty else f"[{p.name}]" for p in named)
        raise UsageError(
            f"{model.request.label} takes ({listed}), and was given {count(len(given), 'input')}",
            "Give one --input for each, or give none.",
        )
    if any(value.scalar for value in given):
        model.notes.append(
            "A bare number is a Python number, and a constant of the exported program. "
            "Write f32=3 for a tensor."
        )
    items = [value.array.item() if value.scalar else _slot(value) for value in given]
    if unlimited:
        return Layout(tuple(items), {})
    needed = required(named)
    chosen = [p for p in named if p in needed or len(given) > len(needed)]
    return _placed(parameters, list(zip(chosen, items, strict=False)))


def _unknown(model: Model) -> Layout:
    wanted = guess.wanted(model.parameters)
    for parameter in wanted:
        if parameter.annotation in (int, float, bool, str, "int", "float", "bool", "str"):
            raise UsageError(
                f"No value can be made up for {parameter.name}, an argument of "
                f"{model.request.label}",
                "Give one --input for each argument: a bare number for it, and `random` for a "
                "tensor.",
            )
    return _placed(model.parameters, [(parameter, _UNKNOWN) for parameter in wanted])


def _placed(
    parameters: Sequence[inspect.Parameter], items: Sequence[tuple[inspect.Parameter, Any]]
) -> Layout:
    """By position up to the first parameter that is left out, and from there on by name."""
    args, kwargs = [], {}
    for index, (parameter, item) in enumerate(items):
        in_turn = parameter is parameters[index] and parameter.kind is not parameter.KEYWORD_ONLY
        if in_turn or parameter.kind is parameter.POSITIONAL_ONLY:
            args.append(item)
        else:
            kwargs[parameter.name] = item
    return Layout(tuple(args), kwargs)


def _guessed(model: Model, layout: Layout, unknown: Sequence[int]) -> Layout:
    request, search = model.request, guess.Search(model, layout, unknown)
    with _buffers_kept(model):
        found = search.run()
    if found is None:
        assert search.failure
        tried, error = search.failure
        raise UsageError(
            f"No inputs were found that {request.label} accepts. With the nearest, "
            f"{_spell(tried)}, {source.describe(error, request.path, request.name)}",
            _HOW,
        )
    if strange := [name for name in request.dims if name not in found.sizes]:
        raise UsageError(
            f"The inputs of {request.label} have no dimension {strange[0]}",
            f"They have {', '.join(found.sizes) or 'none that can be set'}. {_HOW}",
        )
    sizes = " ".join(f"--dim {name}={size}" for name, size in found.sizes.items())
    model.notes.append(
        f"{request.label} does not say what it takes, so it was exported for "
        f"{_spell(found.layout)}, which PyTorch accepts{f', with {sizes}' if sizes else ''}. "
        "--input TYPE=random gives it another type."
    )
    return found.layout


def _require_runnable(model: Model, layout: Layout) -> None:
    """Tracing checks shapes, but lets through many an element type that PyTorch would refuse.

    The inputs' values play no part: whether those are valid is for the reference to say.
    """
    errors = []
    for fill in (0, 1, None):
        try:
            with _buffers_kept(model):
                layout.call(model.target, [slot.filled(fill) for slot in layout.slots])
            return
        except Exception as error:
            errors.append(error)
    given = [value for value in model.request.inputs if not value.scalar]
    if len(given) == len(layout.slots) and not any(value.is_random for value in given):
        try:
            with _buffers_kept(model):
                layout.call(model.target, [arrays.to_tensor(value.array) for value in given])
            return
        except Exception as error:
            errors.append(error)
    raise UsageError(
        f"{model.request.label} does not run on {_spell(layout)}: "
        f"{source.describe(errors[-1], model.request.path, model.request.name)}",
        "Fix the file, and check that each argument has an --input of the right type.",
    )


@contextmanager
def _buffers_kept(model: Model) -> Iterator[None]:
    """A trial must not move a batch norm's statistics, or any other state."""
    state = [
        t for t in model.tensors(of_file=False).values() if not isinstance(t, torch.nn.Parameter)
    ]
    before = [(t, t._version, t.clone()) for t in state if not torch.nn.parameter.is_lazy(t)]
    try:
        yield
    finally:
        for tensor, version, saved in before:
            if tensor._version != version or (tensor.is_contiguous() and not tensor.equal(saved)):
                tensor.copy_(saved)


def _slot(value: Value) -> Slot:
    if value is values.RANDOM:
        return _UNKNOWN
    if value is values.NULL or (dtype := arrays.element_type(value.dtype)) is None:
        raise UsageError(f"PyTorch has no tensor like the input {value.spell(4)}", _HOW)
    return Slot(value.array.shape, dtype)


def _to_be_made(slot: Slot) -> Value:
    return values.parse(f"{slot.type}=random")


def _spell(layout: Layout) -> str:
    return f"({', '.join(slot.type for slot in layout.slots)})"
