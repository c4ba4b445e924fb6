"""The arguments of a program that has been exported before, such as one from a `.pt2` file."""

from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from ireeharness.errors import UsageError
from ireeharness.export.torch_child.arguments import Arguments, as_values
from ireeharness.export.torch_child.layout import Layout, Slot
from ireeharness.export.torch_child.model import Model
from ireeharness.reference.torch_child import arrays
from ireeharness.workload import Value, dtypes, values
from ireeharness.workload.spec import Argument


def signature(program: Any) -> tuple[Argument, ...]:
    """The first dynamic dimension of a tensor is called `batch`, and others keep their symbols."""
    found = [(name, t) for name, t in _user_inputs(program) if isinstance(t, torch.Tensor)]
    leading = [t.shape[0] for _, t in found if t.dim() and not isinstance(t.shape[0], int)]
    names = {str(size): "batch" for size in leading[:1]}
    return tuple(
        Argument(
            name,
            tuple(n if isinstance(n, int) else _name(str(n), names) for n in tensor.shape),
            arrays.name_of(tensor.dtype),
        )
        for name, tensor in found
    )


def choose(model: Model) -> Arguments:
    request, program = model.request, model.target
    leaves = [
        Slot((), item.dtype) if isinstance(item, torch.Tensor) else item
        for _, item in _user_inputs(program)
    ]
    if any(isinstance(leaf, torch.SymInt | torch.SymFloat) for leaf in leaves):
        raise UsageError(
            f"{request.label} takes a number that is not a constant",
            "Export it with that argument as a tensor.",
        )
    layout = Layout(*pytree.tree_unflatten(leaves, program.call_spec.in_spec))
    declared, inputs = signature(program), request.inputs
    if request.dims and all(isinstance(n, int) for each in declared for n in each.dims):
        raise UsageError(f"{request.label} has no dynamic dimension", "Leave --dim out.")
    if not inputs and not request.dims and model.examples:
        model.notes.append(f"The inputs are the examples that were saved in {request.label}.")
        return Arguments(layout, as_values(model.examples))
    if inputs and inputs != (values.RANDOM,):
        fits = len(inputs) == len(declared) and all(map(_fits, inputs, declared))
        if not fits:
            takes = ("x".join([*map(str, each.dims), each.dtype]) for each in declared)
            given = ("random" if value is values.RANDOM else value.type for value in inputs)
            raise UsageError(
                f"{request.label} takes ({', '.join(takes)}), and was given ({', '.join(given)})",
                "Give one --input of that type for each, or give none.",
            )
    return Arguments(layout, inputs)


def _user_inputs(program: Any) -> list[tuple[str, Any]]:
    """Each argument's name, with a tensor of its type or else its constant value."""
    nodes = {node.name: node for node in program.graph.nodes}
    specs = [s.arg for s in program.graph_signature.input_specs if s.kind == InputKind.USER_INPUT]
    return [
        (arg.name, arg.value if hasattr(arg, "value") else nodes[arg.name].meta["val"])
        for arg in specs
    ]


def _name(size: str, names: dict[str, str]) -> str:
    return names.get(size, size if size.isidentifier() else "?")


def _fits(value: Value, argument: Argument) -> bool:
    if value is values.RANDOM:
        return True
    sizes = zip(value.array.shape, argument.dims, strict=False)
    return (
        value.array.ndim == len(argument.dims)
        and all(isinstance(wanted, str) or wanted == size for size, wanted in sizes)
        and dtypes.signless(value.dtype) == dtypes.signless(argument.dtype)
    )
