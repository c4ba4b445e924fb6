"""From what the user names to a workload, through the first front end that takes the name.

A front end is a module with `load(source, options) -> Workload`. It gives the program, with its
source lines as MLIR locations, the calls, and the `Reference` that knows their right results.
"""

import difflib
import importlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.frontends import builtins
from ireeharness.frontends.inputs.complete import complete
from ireeharness.results import Lane
from ireeharness.workload import Workload, files, values
from ireeharness.workload.options import WorkloadOptions, check_call_count
from ireeharness.workload.thresholds import Thresholds

DEFAULT = "gpt2-tiny"

_CALL_OPTIONS = {"function": "--function", "inputs": "--input", "expected": "--expected-output"}
_MODEL_OPTIONS = {
    name: f"--{name.replace('_', '-')}"
    for name in ("model", "text", "batch", "sequence_length", "learning_rate")
}


@dataclass(frozen=True)
class FrontEnd:
    module: str
    """In this package. It is imported only when it is used."""
    takes: Callable[[str, WorkloadOptions], object]
    refuses: Mapping[str, str]
    """The options that it would ignore, by field and flag."""
    noun: str = ""
    """What to call its workloads when it refuses one, if not by their names."""
    makes_inputs: bool = True


FRONT_ENDS = (
    FrontEnd(
        "executable",
        lambda _, options: options.arguments is not None,
        _CALL_OPTIONS
        | _MODEL_OPTIONS
        | {"steps": "--steps", "dims": "--dim", "check_finite": "--check-finite"},
        "an executable",
        makes_inputs=False,
    ),
    FrontEnd(
        "builtins",
        lambda source, _: source in builtins.NAMES,
        _CALL_OPTIONS | {"dims": "--dim"},
        makes_inputs=False,
    ),
    FrontEnd(
        "workload_file",
        lambda source, _: Path(source).suffix.lower() == ".toml",
        _MODEL_OPTIONS | _CALL_OPTIONS,
        "a workload file, which lists its own calls",
    ),
    FrontEnd("python_file", lambda source, _: re.fullmatch(r".+\.py:.+", source), _MODEL_OPTIONS),
    FrontEnd("onnx_file", lambda source, _: Path(source).suffix.lower() == ".onnx", _MODEL_OPTIONS),
    FrontEnd("torch_file", lambda source, _: Path(source).suffix.lower() == ".pt2", _MODEL_OPTIONS),
    FrontEnd(
        "program",
        lambda source, _: Path(source).suffix.lower() in files.PROGRAM_SUFFIXES,
        _MODEL_OPTIONS,
    ),
)


def load(
    source: str | Path = DEFAULT,
    options: WorkloadOptions | None = None,
    lane: Lane | None = None,
    *,
    make_inputs: bool = True,
) -> Workload:
    """`source` is a built-in name, a program, model or workload file, or `file.py:name`.

    Inputs that are not given are made, in the types that `lane`'s compiler gives the signature.
    A workload that is only to be built needs none.
    """
    source, options = str(source), options or WorkloadOptions()
    if options.steps is not None:
        check_call_count(options.steps)
    if not (front_end := next((f for f in FRONT_ENDS if f.takes(source, options)), None)):
        raise _unknown(source)
    for field, flag in front_end.refuses.items():
        if getattr(options, field) not in (None, False, (), [], {}):
            cause = f"{flag} does not apply to {front_end.noun or source}"
            raise UsageError(cause, "Leave it out.")
    module = importlib.import_module(f"{__package__}.{front_end.module}")
    workload: Workload = module.load(source, options)
    thresholds = (*(workload.thresholds if options.tolerance is None else ()), *options.thresholds)
    Thresholds(thresholds)  # which checks them
    notes = [*workload.notes, *values.unread(workload.values)]
    if options.thresholds and options.tolerance is not None:
        notes.append("Expected outputs are held to the thresholds, and not to --tolerance.")
    workload = replace(
        workload,
        companions=(
            *workload.companions,
            *(files.program(Path(path), options.params) for path in options.companions),
        ),
        parameters=_parameters(workload, options.parameters),
        tolerance=workload.tolerance if options.tolerance is None else options.tolerance,
        thresholds=thresholds,
        check_finite=workload.check_finite or options.check_finite,
        notes=tuple(notes),
    )
    if make_inputs and front_end.makes_inputs:
        return complete(workload, options, lane or Lane())
    return workload


def _parameters(workload: Workload, given: Sequence[str]) -> tuple[tuple[str, Path], ...]:
    """The user's files replace the workload's own of the same scope."""
    users = []
    for text in given:
        scope, _, name = text.partition("=")
        whole = not name or os.path.isfile(text)  # noqa: PTH113
        users.append(files.parameters("" if whole else scope, Path(text if whole else name)))
    scopes = {scope for scope, _ in users}
    return (*(pair for pair in workload.parameters if pair[0] not in scopes), *users)


def _unknown(source: str) -> UsageError:
    if source.endswith(".py"):
        cause = f"{source} needs the name of a function or a module"
        return UsageError(cause, f"Write {source}:NAME.")
    if Path(source).suffix.lower() in (".pt", ".pth", ".ckpt", ".bin", ".safetensors"):
        return UsageError(
            f"{source} is a checkpoint, not a program",
            "Load it into your module in a Python file, and name that as FILE.py:NAME. Or give the "
            ".pt2 that torch.export.save writes.",
        )
    close = difflib.get_close_matches(source, builtins.NAMES, 1)
    return UsageError(
        f"{source!r} is not a workload",
        f"Did you mean {close[0]}?"
        if close
        else f"Name a .mlir, .mlirbc, .vmfb, .onnx, .pt2 or .toml file, FILE.py:NAME, "
        f"an executable after `--`, or one of {', '.join(builtins.NAMES)}.",
    )
