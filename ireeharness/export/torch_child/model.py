"""The user's module, function or saved program, behind one face."""

import dataclasses
import inspect
import sysconfig
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ireeharness.errors import UsageError
from ireeharness.export import source
from ireeharness.export.torch_request import Request
from ireeharness.locations import PACKAGE
from ireeharness.reference.torch_child.arrays import Tensor

_MACHINERY = (f"{Path(torch.__file__).parent}/", f"{PACKAGE}/", "<")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_DEEPEST = 4


@dataclass
class Model:
    request: Request
    target: Any
    """A module, a function, or a `torch.export.ExportedProgram`."""
    examples: Any = None
    """The arguments that its author gives as an example, in any form."""
    notes: list[str] = field(default_factory=list)

    @property
    def is_exported(self) -> bool:
        return isinstance(self.target, torch.export.ExportedProgram)

    @property
    def parameters(self) -> list[inspect.Parameter]:
        is_module = isinstance(self.target, torch.nn.Module)
        return _parameters(self.target.forward if is_module else self.target)

    @property
    def outer_modules(self) -> list[Any]:
        """It itself. For a function, the modules that its code names."""
        return [root for _, root in self._roots() if isinstance(root, torch.nn.Module)]

    def modules(self) -> list[Any]:
        return list(dict.fromkeys(m for root in self.outer_modules for m in root.modules()))

    def tensors(self, of_file: bool = True) -> dict[str, Tensor]:
        """Every tensor that it or its file holds, under a name that is the same in every process.

        A module's weights have their names in its `state_dict`, and tied ones the first of them.
        """
        roots = self._roots()
        if of_file and not self.is_exported:
            roots += vars(source.imported(self.request.path)).items()
        found: dict[str, Tensor] = {}
        seen: set[int] = set()
        for prefix, root in roots:
            for name, tensor in _tensors(prefix, root, seen, _DEEPEST):
                found[f"{name}#{len(found)}" if name in found else name] = tensor
        return found

    def _roots(self) -> list[tuple[str, Any]]:
        if self.is_exported:
            return [("", {**self.target.state_dict, **self.target.constants})]
        return list(source.reachable(self.target, {"torch"}))


def load(request: Request) -> Model:
    if not request.name:
        return _of_program(request, _read(request.path))
    found, notes, examples = source.find(request.path, request.name), [], None
    if not isinstance(found, torch.nn.Module | torch.export.ExportedProgram):
        torch.manual_seed(request.seed % 2**64)
        if isinstance(found, type):
            found = _instance(found, request)
            notes.append(f"{request.name} was made with no arguments, and put in eval mode.")
        elif callable(found) and not request.inputs and not required(_parameters(found)):
            found, examples = _made_by(found)
    if isinstance(found, torch.export.ExportedProgram):
        return _of_program(request, found)
    if not callable(found) or isinstance(found, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise UsageError(
            f"{request.name} has the type {type(found).__name__}",
            "Name a torch.nn.Module or a function of tensors. TorchScript cannot be exported.",
        )
    if request.inputs and inspect.isfunction(found) and not _parameters(found):
        found, examples = _made_by(found)
    found = getattr(found, "_orig_mod", found)  # as it was before torch.compile
    if examples is None:
        examples = getattr(found, "example_inputs", None)
    return Model(request, found, examples, notes)


def required(parameters: Sequence[inspect.Parameter]) -> list[inspect.Parameter]:
    many = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [p for p in parameters if p.default is p.empty and p.kind not in many]


def flattened(output: Any) -> list[Tensor]:
    """The tensors in what a model returns, in order. Numbers, text and `None` are left out."""
    if isinstance(output, torch.Tensor):
        return [output]
    if isinstance(output, Mapping):
        parts = list(output.values())
    elif dataclasses.is_dataclass(output):
        parts = [getattr(output, each.name) for each in dataclasses.fields(output)]
    else:
        parts = list(output) if isinstance(output, list | tuple) else []
    return [tensor for part in parts for tensor in flattened(part)]


def own_frames(frames: Sequence[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    """Those of the model's code, rather than of PyTorch's, Python's or ours."""
    return [
        frame
        for frame in frames
        if not frame.filename.startswith(_MACHINERY)
        and ("-packages" in frame.filename or not frame.filename.startswith(_STANDARD_LIBRARY))
    ]


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # one of PyTorch's own, written in C++
        return [inspect.Parameter("input", inspect.Parameter.VAR_POSITIONAL)]


def _instance(kind: type, request: Request) -> Any:
    if needed := required(_parameters(kind)):
        raise UsageError(
            f"The class {request.name} needs arguments: {', '.join(p.name for p in needed)}",
            f"Add a line such as `model = {kind.__name__}(...).eval()`, and name "
            f"{request.path.name}:model.",
        )
    made = kind()
    return made.eval() if isinstance(made, torch.nn.Module) else made


def _made_by(function: Any) -> tuple[Any, Any]:
    """The model that a factory returns, with any example inputs. Another function stays itself."""
    parameters = _parameters(function)
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return function, None
    made = function()
    first, *rest = made if isinstance(made, tuple) and made else (made,)
    if callable(first) or isinstance(first, torch.export.ExportedProgram):
        return first, rest[0] if len(rest) == 1 else tuple(rest) or None
    return function, None


def _of_program(request: Request, program: Any) -> Model:
    return Model(request, program, program.example_inputs)


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise UsageError(
            f"PyTorch {torch.__version__} cannot read {path.name}: {reason}",
            "Give a file that torch.export.save wrote, or the model's source as FILE.py:NAME.",
        ) from error


def _tensors(name: str, thing: Any, seen: set[int], depth: int) -> Iterator[tuple[str, Tensor]]:
    if id(thing) in seen or not depth:
        return
    if isinstance(thing, torch.Tensor):
        seen.add(id(thing))
        yield name, thing
        return
    if isinstance(thing, torch.nn.Module):
        seen.add(id(thing))
        depth = _DEEPEST
        parts = [*thing._parameters.items(), *thing._buffers.items(), *thing._modules.items()]
        parts += [pair for pair in vars(thing).items() if pair[0] != "example_inputs"]
    elif isinstance(thing, dict):
        parts = [(key, value) for key, value in thing.items() if isinstance(key, str | int)]
    else:
        parts = list(enumerate(thing)) if isinstance(thing, list | tuple) else []
    for key, part in parts:
        yield from _tensors(f"{name}.{key}" if name else str(key), part, seen, depth - 1)
