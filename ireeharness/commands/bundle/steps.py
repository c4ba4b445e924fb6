"""Spells a bundle's workload as commands for stock iree-compile and iree-run-module."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ireeharness.apple import targets
from ireeharness.commands.bundle.expected import expected_flags
from ireeharness.commands.bundle.manifest import Manifest
from ireeharness.compiler import check_module, cpu
from ireeharness.compiler import flags as compile_flags
from ireeharness.engines import sequence, stock
from ireeharness.engines.select import prepare, resolve
from ireeharness.errors import CannotTest
from ireeharness.host import releases
from ireeharness.results import Fault, Finding, Limits
from ireeharness.workload import Workload
from ireeharness.workload.saving import Folder
from ireeharness.workload.spec import is_module
from ireeharness.workload.toml_file import WorkloadFile

_OUT = "\0"
"""Stands for the scratch folder until a word is quoted. No flag or name can hold it."""


@dataclass
class Steps:
    """The stock commands. Each word is quoted for a shell, and `$out` is a scratch folder."""

    install: str
    compiles: list[str] = field(default_factory=list)
    portable_compiles: list[str] = field(default_factory=list)
    """The same, with the CPU that `host` stood for spelled out."""
    run: str | None = None
    """Without its --device."""
    device: str = ""
    checks_results: bool = False
    obstacle: str | None = None
    pass_alone: str | None = None
    """For a failure of the compiler: the iree-opt command that shows it in one pass."""


def spell_steps(
    workload: Workload,
    file: WorkloadFile,
    manifest: Manifest,
    folder: Folder,
    findings: Sequence[Finding],
) -> Steps:
    """`file` describes `workload` by the names that it has in `folder`, and `findings` are its."""
    plain = manifest.settings.lane().replace(sanitizer="plain", chaos=False, probe=False)
    lane = resolve(workload, plain)
    versions: dict[releases.Part, str | None] = {
        "compiler": lane.iree,
        "runtime": lane.iree_runtime,
    }
    chosen = {part: releases.get(version or lane.iree) for part, version in versions.items()}
    wheels = [release.requirement(part) for part, release in chosen.items()]
    if any(release.is_candidate for release in chosen.values()):
        wheels += ["--find-links", releases.CANDIDATES_PAGE]
    result = Steps(f"pip install {' '.join(wheels)}", device=lane.hal_driver)
    flags = {name: (*getattr(file, name),) for name in ("compile_flags", "cpu_flags", "run_flags")}
    as_packed = replace(workload, **flags)  # type: ignore[arg-type]
    # The host's own linker settings are this machine's, and the embedded linker needs none.
    target_flags = targets.compile_settings(lane.target, "plain")[0] if lane.target else []

    def compiled(name: str, flags: Sequence[str]) -> str:
        module = f"{_OUT}{name.partition('.')[0]}.vmfb"
        portable = cpu.spelled_out(flags, manifest.cpu or None)
        result.compiles.append(_for_shell(stock.compile_command(name, flags, module)))
        result.portable_compiles.append(_for_shell(stock.compile_command(name, portable, module)))
        return module

    modules = [
        name
        if is_module(path := folder.root / name)
        else compiled(name, compile_flags.choose(as_packed, lane, path, target_flags))
        for name in (*file.companions, file.program)
    ]
    if manifest.finding and manifest.finding.in_compiler:
        return result
    if workload.separate and manifest.finding and manifest.finding.call is not None:
        workload = workload.with_calls([manifest.finding.call]) or workload
    try:
        # Only the calls are wanted, so a module that is too large to run here must not be refused.
        setting = prepare(workload, lane, Limits(memory=1 << 60))
        calls, contents = setting.calls, setting.compiled.contents if setting.compiled else ()
        call = sequence.as_one(calls)
    except (CannotTest, Fault) as error:
        result.obstacle = error.cause if isinstance(error, CannotTest) else error.finding.message
        return result
    if has_checks := check_module.is_needed(contents):
        (folder.root / "check-module.mlir").write_text(check_module.source(contents))
        modules.insert(0, compiled("check-module.mlir", check_module.FLAGS))
    if call.source:
        (folder.root / "calls.mlir").write_text(call.source)
        modules.append(compiled("calls.mlir", sequence.FLAGS))
    seen = [*filter(None, [manifest.finding]), *findings]
    expected = expected_flags(workload, calls, seen, folder, manifest)
    packed = [(scope, name) for scope, names in file.parameters.items() for name in names]
    packed += [(left.scope, left.place) for left in manifest.missing_parameters]
    inputs = [folder.spell(value) for value in call.inputs]
    more = [*expected, *stock.run_flags(as_packed, lane)]
    result.run = _for_shell(stock.run_arguments(None, modules, packed, call.function, inputs, more))
    result.checks_results = has_checks or bool(expected)
    return result


def _for_shell(words: Sequence[str]) -> str:
    """Quoted, with a line for each flag."""
    text = ""
    for word in words:
        head, scratch, name = word.partition(_OUT)
        text += " \\\n    " if word.startswith("-") else " "
        text += f'{head}"$out/{name}"' if scratch else shlex.quote(word)
    return text.lstrip(" \\\n")
