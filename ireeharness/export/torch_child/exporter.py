"""Exports a model to MLIR in the torch dialect, through torch.export and iree-turbine."""

import pickle
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec
import torch
from iree.compiler import ir
from iree.turbine import aot
from torch._decomp import get_decompositions
from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument

from ireeharness.errors import CannotTest, HarnessError, UsageError
from ireeharness.export import source
from ireeharness.export.recipe import INTERFACE, PROGRAM, STATE_FILE, Interface
from ireeharness.export.torch_child import arguments, saved, weights
from ireeharness.export.torch_child.layout import Layout
from ireeharness.export.torch_child.model import Model, load, own_frames
from ireeharness.export.torch_request import SCOPE, Request, TorchExport
from ireeharness.reference.torch_child import arrays
from ireeharness.workload.spec import Argument

_KEEP_F64 = "--iree-input-demote-f64-to-f32=false"


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """The model, as a function from tensors to tensors."""

    def __init__(self, model: Model, layout: Layout) -> None:
        super().__init__()
        self.layout, self.target = layout, model.target
        if not isinstance(model.target, torch.nn.Module):  # or their buffers could not change
            self.used = torch.nn.ModuleList(model.outer_modules)

    def forward(self, *tensors: arrays.Tensor) -> tuple[arrays.Tensor, ...]:
        return tuple(self.layout.call(self.target, tensors))


def export(request: Request, folder: Path) -> TorchExport:
    """Writes the program and its weights into `folder`."""
    if request.function not in (None, "main", "forward"):
        raise UsageError(
            f"{request.label} has no function {request.function}",
            "Leave --function out. For another method of a module, name FILE.py:MODULE.METHOD.",
        )
    with source.blamed_on(request.path, request.name), torch.no_grad():
        model = load(request)
        layout, inputs = saved.choose(model) if model.is_exported else arguments.choose(model)
    with _failing_as("torch.export", request), torch.no_grad():
        program = model.target if model.is_exported else _trace(model, layout)
        program, decomposed = _decomposed(program)
    if model.is_exported:
        signature = saved.signature(program)
    else:
        named = zip(layout.names(model.parameters), layout.slots, strict=True)
        signature = tuple(Argument(n, slot.shape, arrays.name_of(slot.dtype)) for n, slot in named)
    changed = _return_only_tensors(program, request)
    notes = [*model.notes, *_warnings(model, [signature[index].name for index in changed])]
    if decomposed:
        notes.append(
            f"IREE's torch dialect lacks {', '.join(decomposed)}, so PyTorch's decomposition "
            "was exported instead."
        )
    weights.externalize(model, program, folder / STATE_FILE)
    with _failing_as("iree-turbine", request):
        dynamic = bool(program.range_constraints)
        output = aot.export(program, import_symbolic_shape_expressions=dynamic)
        text = output.mlir_module.get_asm(binary=True, enable_debug_info=True)
    # Every release reads this spelling, where older ones fail to compile the other.
    text = text.replace(b"= #flow.parameter.named<", b"= #stream.parameter.named<")
    (folder / PROGRAM).write_bytes(text)
    interface = Interface((), SCOPE if b".parameter.named<" in text else None)
    (folder / INTERFACE).write_bytes(msgspec.json.encode(interface))
    has_state = bool(program.graph_signature.buffers_to_mutate)
    flags = (_KEEP_F64,) if _takes_or_returns_f64(program) else ()
    if flags:
        notes.append(
            f"{request.label} has f64 weights, arguments or results. IREE cannot demote those in "
            f"the torch dialect, so it is compiled with {_KEEP_F64}."
        )
    pickled = pickle.dumps(layout)
    return TorchExport(inputs, signature, tuple(notes), flags, pickled, changed, has_state)


def _trace(model: Model, layout: Layout) -> Any:
    examples = tuple(slot.filled(0) for slot in layout.slots)
    # By itself it records only the frames of methods that are called `forward`.
    tracer = torch.fx.proxy.TracerBase
    with mock.patch.object(tracer, "_filter_traceback_frames", _model_frames, create=True):
        return torch.export.export(_Flat(model, layout), examples, strict=False)


def _model_frames(_: object, frames: traceback.StackSummary) -> traceback.StackSummary:
    """A model with no code of its own, such as an `nn.Sequential`, gets its layer's line."""
    entry = [n for n, f in enumerate(frames) if (f.filename, f.name) == (__file__, "forward")]
    inside = frames[entry[0] + 1 :] if entry else []
    layers = [frame for frame in inside if frame.name == "forward"]
    return traceback.StackSummary.from_list(own_frames(inside) or layers)


def _decomposed(program: Any) -> tuple[Any, list[str]]:
    """As iree-turbine does it, and then for the ops that the torch dialect lacks, such as `lstm`.

    IREE would refuse those. It also returns their names.
    """
    table, more = aot.current_aot_decompositions(), list[Any]()
    program = program.run_decompositions(table)
    context = ir.Context()
    context.load_all_available_dialects()
    while lacking := {
        node.target
        for node in program.graph.nodes
        if getattr(node.target, "namespace", None) == "aten"
        and not context.is_registered_operation(f"torch.{node.target}".removesuffix(".default"))
        and node.target not in table
        and arrays.tensors_in(node.meta.get("val"))
        and "attention" not in str(node.target)  # which IREE takes under any name
    }:
        known = {**get_decompositions(list(lacking)), **torch.export.default_decompositions()}
        if not (found := {op: known[op] for op in lacking if op in known}):
            break
        table, more = table | found, [*more, *found]
        program = program.run_decompositions(table)
    return program, sorted(str(op).removesuffix(".default") for op in more)


def _return_only_tensors(program: Any, request: Request) -> tuple[int, ...]:
    """Turns each change of an input into one more result, and returns those inputs' indices.

    The same input can then go into every call and every trial.
    """
    signature = program.graph_signature
    inputs = [s.arg.name for s in signature.input_specs if isinstance(s.arg, TensorArgument)]
    inputs = [name for name in inputs if name in signature.user_inputs]
    specs = [spec for spec in signature.output_specs if isinstance(spec.arg, TensorArgument)]
    changes = [spec for spec in specs if spec.kind == OutputKind.USER_INPUT_MUTATION]
    signature.output_specs[:] = [
        *(spec for spec in specs if spec.kind != OutputKind.USER_INPUT_MUTATION),
        *(OutputSpec(OutputKind.USER_OUTPUT, spec.arg, None) for spec in changes),
    ]
    if not signature.user_outputs:
        raise UsageError(
            f"{request.label} returns no tensor",
            "Return tensors, alone or in tuples, lists, dicts or dataclasses.",
        )
    return tuple(inputs.index(spec.target) for spec in changes)


def _takes_or_returns_f64(program: Any) -> bool:
    graph = program.graph
    ends = [*graph.find_nodes(op="placeholder"), *graph.output_node().all_input_nodes]
    return any(getattr(node.meta.get("val"), "dtype", None) == torch.float64 for node in ends)


def _warnings(model: Model, changed: list[str]) -> Iterator[str]:
    label = model.request.label
    if changed:
        yield (
            f"{label} changes {', '.join(changed)} in place. "
            "The exported program returns the new value instead, after its other results."
        )
    moody = (torch.nn.modules.dropout._DropoutNd, torch.nn.modules.batchnorm._BatchNorm)
    if not model.is_exported and any(m.training and isinstance(m, moody) for m in model.modules()):
        yield (
            f"{label} is in training mode, where dropout is random and a batch norm updates its "
            "statistics. For inference, call .eval() on it."
        )


@contextmanager
def _failing_as(tool: str, request: Request) -> Iterator[None]:
    try:
        yield
    except HarnessError:
        raise
    except Exception as error:
        raise CannotTest(
            f"{tool} cannot export {request.label}, so it never reaches IREE: "
            f"{source.describe(error, request.path, request.name)}",
            "Name a part of the model that does export, or rewrite what it stumbles on.",
        ) from error
