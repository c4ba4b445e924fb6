"""From what the user names to a workload."""

import difflib
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.frontends import builtins
from ireeharness.workload import files, values
from ireeharness.workload.options import WorkloadOptions, check_call_count, substitute
from ireeharness.workload.spec import Call, Workload

DEFAULT = "gpt2-tiny"

_CALL_OPTIONS = {"function": "--function", "inputs": "--input", "expected": "--expected-output"}
_MODEL_OPTIONS = {
    "model": "--model",
    "text": "--text",
    "batch": "--batch",
    "sequence_length": "--sequence-length",
    "learning_rate": "--learning-rate",
}


def load(source: str | Path = DEFAULT, options: WorkloadOptions | None = None) -> Workload:
    """`source` is a built-in name, a program or workload file, or `file.py:name`."""
    options = options or WorkloadOptions()
    if options.steps is not None:
        check_call_count(options.steps)
    workload = _load(str(source), options)
    return replace(
        workload,
        # Its own reference knows only its own files. XLA can still run it with the user's.
        reference=None if options.parameters else workload.reference,
        companions=(
            *workload.companions,
            *(files.program(Path(path), options.params) for path in options.companions),
        ),
        parameters=_parameters(workload, options.parameters),
        tolerance=workload.tolerance if options.tolerance is None else options.tolerance,
    )


def _load(source: str, options: WorkloadOptions) -> Workload:
    if options.arguments is not None:
        _refuse(options, _CALL_OPTIONS | _MODEL_OPTIONS | {"steps": "--steps"}, "an executable")
        return _executable(source, options)
    if source in builtins.NAMES:
        _refuse(options, _CALL_OPTIONS, source)
        return builtins.load(source, options)
    path = Path(source).expanduser()
    function = re.fullmatch(r"(.+\.py):(.+)", source)
    if not function and path.suffix not in (*files.PROGRAM_SUFFIXES, ".toml"):
        raise _unknown(source)
    _refuse(options, _MODEL_OPTIONS, source)
    if path.suffix == ".toml":
        from ireeharness.workload import toml_file

        _refuse(options, _CALL_OPTIONS, "a workload file, which lists its own calls")
        return toml_file.load(path, options)

    inputs, expected = (
        tuple(values.parse_all(substitute(text, options.params) for text in texts))
        for texts in (options.inputs, options.expected)
    )
    if function:
        from ireeharness.frontends import jax_file

        file = files.existing(Path(function[1]), "Python file")
        return jax_file.load(
            file, function[2], inputs, expected, options.steps, options.function, options.read_state
        )
    program = files.program(path, options.params)
    call = Call(options.function or files.default_function(program), inputs, expected)
    return Workload(path.name, program, (call,) * (options.steps or 1))


def _executable(source: str, options: WorkloadOptions) -> Workload:
    if not (found := shutil.which(source)):
        exists = os.path.isfile(source)  # noqa: PTH113 - it also says no to a name that is too long
        raise UsageError(
            f"{source} is not an executable" + " on PATH" * (os.sep not in source),
            f"Write it as {Path(source).absolute()}, with `chmod +x`."
            if exists
            else "Check the path.",
        )
    arguments = tuple(
        substitute(a, options.params) if options.params else a for a in options.arguments or ()
    )
    return Workload(Path(found).name, Path(found), (), arguments=arguments)


def _parameters(workload: Workload, given: Sequence[str]) -> tuple[tuple[str, Path], ...]:
    """The user's files replace the workload's own of the same scope."""
    users = []
    for text in given:
        scope, _, name = text.partition("=")
        whole = not name or os.path.isfile(text)  # noqa: PTH113
        users.append(files.parameters("" if whole else scope, Path(text if whole else name)))
    scopes = {scope for scope, _ in users}
    return (*(pair for pair in workload.parameters if pair[0] not in scopes), *users)


def _refuse(options: WorkloadOptions, flags: dict[str, str], what: str) -> None:
    for field, flag in flags.items():
        if getattr(options, field) not in (None, (), []):
            raise UsageError(f"{flag} does not apply to {what}", "Leave it out.")


def _unknown(source: str) -> UsageError:
    if source.endswith(".py"):
        return UsageError(f"{source} needs the name of a function", f"Write {source}:NAME.")
    close = difflib.get_close_matches(source, builtins.NAMES, 1)
    return UsageError(
        f"{source!r} is not a workload",
        f"Did you mean {close[0]}?"
        if close
        else f"Name a .mlir, .mlirbc, .vmfb or .toml file, FILE.py:NAME, an executable after `--`, "
        f"or one of {', '.join(builtins.NAMES)}.",
    )
