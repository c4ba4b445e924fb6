"""Writes REPORT.md, under the headings of IREE's form for bug reports.

A fault that has not been shown to be IREE's is written up under a warning, and without the form.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from ireeharness.commands.bundle.manifest import SCRIPT, Manifest
from ireeharness.commands.bundle.script import harness_command
from ireeharness.reports.markdown import code, facts, folded_stacks, table, text
from ireeharness.results import Finding, Report, Verdict, culprit_wording, wording
from ireeharness.results.report import Culprit
from ireeharness.units import count, format_size

# GitHub takes 65,536 characters in an issue. The whole of each is in the bundle.
_LONGEST_PROGRAM, _LONGEST_COMMANDS, _LONGEST_STACKS = 12_000, 8_000, 6_000
_MOST_EXPERIMENTS = 40

_COMPONENTS = {
    "kernel": "Compiler (the generated llvm-cpu kernels)",
    "compiler": "Compiler",
    "vmvx": "Compiler or runtime (the vmvx backend)",
    "scheduler": "Runtime (the task scheduler)",
    "runtime": "Runtime",
}


class Commands(NamedTuple):
    outline: str
    last_line: str
    """What the script printed last when it was tried."""


def why_not_to_file(finding: Finding | None, earlier: Report | None) -> str:
    """Empty if REPORT.md may go to IREE's tracker."""
    verdict = earlier.before_shrinking().verdict if earlier else None
    if verdict and verdict.layer == "input":
        return "triage put the fault in the program or its inputs"
    if finding and finding.kind == "non-finite" and not (verdict and verdict.layer in _COMPONENTS):
        return "nothing has shown that the results should be finite"
    return ""


def render(
    manifest: Manifest,
    commands: Commands,
    program: Path,
    earlier: Report | None,
    name: str,
    pass_name: str | None = None,
) -> str:
    """`earlier` is the report that the bundle started from, and `name` the bundle's file name.

    `pass_name` is the pass in which the bundle's own program fails to compile.
    """
    earlier = earlier and earlier.before_shrinking()
    verdict = _with_culprit(manifest, earlier, pass_name)
    doubt = why_not_to_file(manifest.finding, earlier)
    title = _title(manifest, earlier, verdict.culprit or Culprit())
    component = [
        "### What component(s) does this issue relate to?",
        _component(manifest.finding, earlier),
    ]
    blocks = [
        f"# {text(f'Not for the IREE tracker: {title}' if doubt else title)}",
        doubt and f"**This is not a bug report for IREE:** {doubt}.",
        "### What happened?",
        *_culprit(verdict, earlier),
        *_happened(manifest, earlier),
        *_window(manifest),
        "### Steps to reproduce" + ("" if doubt else " your issue"),
        *_steps(manifest, commands, program, name),
        *_experiment(manifest, verdict),
        *([] if doubt else component),
        "### Version information",
        "\n".join(f"- {text(part)}: {text(value)}" for part, value in _versions(manifest).items()),
    ]
    if context := list(_context(manifest, earlier)):
        blocks += ["### Additional context", *context]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _versions(manifest: Manifest) -> dict[str, str]:
    cpu = {"Compiled for": wording.cpu_text(manifest.cpu)} if manifest.cpu else {}
    return manifest.versions | cpu


def _with_culprit(manifest: Manifest, earlier: Report | None, pass_name: str | None) -> Verdict:
    """The earlier verdict, if there is one, with what the bundle itself adds to its culprit."""
    verdict = earlier.verdict if earlier and earlier.verdict else Verdict(layer="undetermined")
    culprit = verdict.culprit or Culprit()
    culprit = culprit.replace(
        pass_name=culprit.pass_name or pass_name, window=manifest.window or None
    )
    return msgspec.structs.replace(verdict, culprit=culprit)


def _title(manifest: Manifest, earlier: Report | None, culprit: Culprit) -> str:
    name = earlier.workload if earlier and earlier.shrink else manifest.workload
    settings, finding = manifest.settings, manifest.finding
    iree = "with a compiler built from source" if manifest.own_compiler else f"IREE {settings.iree}"
    if finding is None:
        return f"{name} on {settings.driver}, {iree}"
    where = "iree-compile" if finding.in_compiler else finding.dispatch or name
    where = culprit_wording.op_text(culprit) or where
    driver = "" if finding.in_compiler else f" on {settings.driver}"
    what = f"{finding.kind.capitalize()} in {where}{driver}"
    return ", ".join([what, *culprit_wording.clauses(culprit), iree])


def _culprit(verdict: Verdict, earlier: Report | None) -> Iterator[str]:
    if not (line := culprit_wording.line(verdict)):
        return
    yield f"**{text(line)}**"
    if earlier and earlier.shrink and earlier.verdict:
        yield f"That was found in {text(earlier.workload)}, before `shrink` ran."
    yield facts(wording.culprit_facts(verdict))


def _experiment(manifest: Manifest, verdict: Verdict) -> Iterator[str]:
    """The command for a pass that fails is among the steps already."""
    culprit, finding = verdict.culprit, manifest.finding
    if culprit and culprit.command and not (finding and finding.in_compiler):
        yield "To compile it without the pass:"
        yield code(culprit.command)


def _happened(manifest: Manifest, earlier: Report | None) -> Iterator[str]:
    trials = count(manifest.trials, "trial")
    lane = text(manifest.settings.lane().label)
    if (finding := manifest.finding) is None:
        yield f"No failure was seen in {trials} on {lane}. Say here what you saw."
        return
    yield text(finding.message) + "."
    yield facts(fact for fact in wording.facts(finding) if fact[0] not in ("Times seen", "Seed"))
    if manifest.failures:
        yield f"The attached files showed it in {manifest.failures:,} of {trials} on {lane}."
    else:
        yield f"It was seen earlier on {lane}, but not in {trials} of the attached files."
    others = [sighting.finding for sighting in wording.sightings(earlier)] if earlier else []
    for other in [other for other in others if other.kind != finding.kind][:2]:
        yield f"Also seen: {text(other.message)}."
    if earlier and earlier.shrink and (earlier.stress or earlier.verdict):
        whole = text(earlier.workload)
        yield f"The attached case is what `shrink` left of {whole}, of which this was found:"
    if earlier and earlier.stress:
        yield f"Under stress: {wording.stress_text(earlier.stress)}"
    if earlier and earlier.verdict:
        yield f"**{wording.headline(earlier)}.** {text(earlier.verdict.summary)}"
        if earlier.shrink and earlier.verdict.source:
            yield f"Its source there: {text(earlier.verdict.source)}"
        if earlier.verdict.workaround:
            yield f"Workaround: {text(earlier.verdict.workaround)}"


def _window(manifest: Manifest) -> Iterator[str]:
    if not (window := manifest.window):
        return
    yield wording.window_text(window)
    yield code("\n".join(window.instructions))
    yield facts(wording.window_facts(window))
    own = " Add `--runtime` with that binary." if manifest.own_runtime else ""
    yield f"In the unpacked bundle, this holds (delays) a thread there.{own}"
    yield code(harness_command(manifest))
    yield (
        "Without ireeharness, put a sleep of a few milliseconds at that place in the source, to be "
        "taken at random. In another build, `ireeharness replay` looks for the place again."
    )


def _steps(manifest: Manifest, commands: Commands, program: Path, name: str) -> Iterator[str]:
    yield f"Unzip the attached {text(name)} and run `sh {SCRIPT}`. It comes down to:"
    fits = len(commands.outline) <= _LONGEST_COMMANDS
    yield code(commands.outline) if fits else f"(See {SCRIPT}.)"
    if manifest.cpu and manifest.cpu.host and manifest.cpu.features:
        yield f"The CPU flags are what `host`, which {SCRIPT} has, stood for where this was seen."
    if manifest.stock_tools:
        yield (
            f"When this report was made, {SCRIPT} showed the failure with stock IREE tools, "
            f"and ended with: {text(commands.last_line)}"
        )
    elif manifest.finding:
        tried = "did not show" if manifest.stock_tools is False else "were not tried on"
        yield (
            f"Stock IREE tools {tried} the failure when this report was made. "
            f"With ireeharness installed, `ireeharness replay` runs the bundle as it was found: on "
            f"{text(manifest.settings.lane().label)}, with seed {manifest.seed}."
        )
    if manifest.own_compiler:
        yield (
            "It was found with the sender's own build of the compiler, which is not in the bundle. "
            f"To test a build, put its `iree-compile` first on PATH for {SCRIPT}, or give "
            "`ireeharness replay` its path with `--compiler`."
        )
    if manifest.own_runtime or manifest.launcher:
        used = "a runtime built from source" if manifest.own_runtime else "a launcher"
        yield f"It was found with {used}, which is not in the bundle."
    for weights in manifest.missing_weights:
        yield (
            f"It also needs {text(weights.name)} ({format_size(weights.size)}, SHA-256 "
            f"{weights.sha256}) as {text(weights.place)}, which is not in the bundle."
        )
    if program.suffix.lower() == ".mlir" and program.stat().st_size <= _LONGEST_PROGRAM:
        yield f"{program.name}:"
        yield code(program.read_text(errors="replace").strip())


def _component(finding: Finding | None, earlier: Report | None) -> str:
    if earlier and earlier.verdict:
        return _COMPONENTS.get(earlier.verdict.layer, "Not determined")
    return "Compiler" if finding and finding.in_compiler else "Not determined"


def _context(manifest: Manifest, earlier: Report | None) -> Iterator[str]:
    if earlier and earlier.verdict:
        rows = [
            (text(e.experiment), e.status, text(e.detail))
            for e in earlier.verdict.evidence[:_MOST_EXPERIMENTS]
        ]
        yield table(("Experiment", "Result", "What it showed"), rows)
    if earlier and earlier.bisect:
        yield from (text(wording.transition_text(t)) + "." for t in earlier.bisect.transitions)
    if manifest.finding and manifest.finding.stacks:
        yield folded_stacks(manifest.finding, _LONGEST_STACKS)
