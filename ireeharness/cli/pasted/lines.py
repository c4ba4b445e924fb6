"""Joins pasted compile lines to the run line that loads their modules."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from ireeharness.errors import UsageError

_PIPE = "-"


@dataclass
class CompileLine:
    sources: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    output: str | None = None


def programs(
    loose: CompileLine, lines: Sequence[CompileLine], modules: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Our arguments for the programs and the compiler's flags, and notes on what is not done.

    `loose` is what was given outside any `iree-compile` line. A module that a line compiles is
    replaced by its source, so that every lane can compile it in its own way.
    """
    if len({frozenset(line.flags) for line in lines}) > 1:
        raise UsageError(
            "The pasted compile lines have different flags",
            "Run the others yourself, and paste only the one for the program under test.",
        )
    flags = [*(lines[0].flags if lines else ()), *loose.flags]
    if _means_a_generic_cpu(flags, loose, lines):
        flags.append("--iree-llvmcpu-target-cpu=generic")
    compiled = [line for line in (*lines, loose) if line.sources]
    if compiled and lines and not lines[-1].sources:  # the source came before the tool's name
        loose.output = lines[-1].output
    sources, modules, notes = list[str](), list(modules), list[str]()
    for line in compiled:
        pasted = line is not loose or line.output is not None
        if pasted and modules and len(line.sources) == 1:
            modules[_place_of(line, modules)] = line.sources[0]
            continue
        sources += line.sources
        if line.output not in (None, _PIPE, os.devnull):
            notes.append(f"{line.output} was not written. `ireeharness build` writes a module.")
    if len(sources) > 1:
        raise UsageError(
            f"There can be one workload, and these are named: {', '.join(sources)}",
            "Give companions with --module, and put quotes around a value that has spaces.",
        )
    named = [*sources, *(f"--module={module}" for module in modules)]
    return [*named, *(f"--compile-flag={flag}" for flag in flags)], notes


def _place_of(line: CompileLine, modules: Sequence[str]) -> int:
    output = line.output or _PIPE
    for place, module in enumerate(modules):
        if os.path.realpath(module) == os.path.realpath(output):
            return place
    if len(modules) == 1 and (output == _PIPE or not os.path.lexists(modules[0])):
        return 0
    raise UsageError(
        f"{line.sources[0]} is compiled to {output}, and the run line loads {', '.join(modules)}",
        "Give both lines the same name, or paste only one of them.",
    )


def _means_a_generic_cpu(
    flags: Sequence[str], loose: CompileLine, lines: Sequence[CompileLine]
) -> bool:
    """iree-compile takes a generic CPU unless it is told another. We take this machine's."""
    if not (flags or lines or loose.output):
        return False
    from ireeharness.compiler.flags import BACKEND_FLAGS, NAMES_A_CPU, name_of

    names = set(map(name_of, flags))
    chooses_target = names & {*BACKEND_FLAGS, "iree-hal-target-device"}
    has_source = any(source.lower().endswith((".mlir", ".mlirbc")) for source in loose.sources)
    is_pasted = lines or loose.output or (chooses_target and has_source)
    return bool(is_pasted) and not names & NAMES_A_CPU
