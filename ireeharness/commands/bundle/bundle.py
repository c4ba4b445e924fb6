"""`bundle`: packs a case, having run the very files that it packs."""

import importlib.metadata
import platform
from contextlib import suppress
from dataclasses import replace
from json import loads
from pathlib import Path

import msgspec

from ireeharness.commands import rerun
from ireeharness.commands.bundle import archive, flags, issue, reproducer, script, trying
from ireeharness.commands.bundle.contents import Contents
from ireeharness.commands.bundle.manifest import (
    ISSUE,
    MANIFEST,
    SCRIPT,
    VERSION,
    WORKLOAD,
    Manifest,
    Settings,
)
from ireeharness.commands.bundle.privacy import Scrubber
from ireeharness.commands.bundle.steps import spell_steps
from ireeharness.commands.bundle.weights import Allowance
from ireeharness.compiler.tools import compiler_of, own_compiler
from ireeharness.errors import UsageError
from ireeharness.frontends import load
from ireeharness.host import cache, machine, releases
from ireeharness.progress import activity
from ireeharness.reports import json
from ireeharness.results import Finding, Report
from ireeharness.results.report import Packed
from ireeharness.trials.case import Case
from ireeharness.units import count, format_size
from ireeharness.workload import saving


def bundle(case: Case, output: Path, *, weights: bool = False) -> Report:
    """Writes the zip `output`. With `weights`, a model's weights go in whatever their size."""
    if case.workload.is_executable:
        raise UsageError(
            "An executable cannot be bundled: it would bring this machine's paths and libraries",
            "Give the module that it loads, with --function and --input or a workload file.",
        )
    if output.exists() and not archive.is_bundle(output):
        raise UsageError(f"{output} exists, and is not a bundle", "Give another --output.")
    workload, lane = rerun.with_flags_in_workload(case.workload, case.lane)
    built = own_compiler(lane.compiler).files if lane.compiler else []
    scrubber, notes = Scrubber(*(file.parent for file in built)), list[str]()
    with cache.scratch() as root:
        folder = saving.Folder(root, copy=scrubber.copy)
        allowance = Allowance(folder, weights)
        parameters = allowance.parameters(workload)
        file = saving.describe(
            flags.portable(workload, folder, scrubber, notes), folder, parameters
        )
        (root / WORKLOAD).write_text(saving.render(file), encoding="utf-8")
        allowance.values(workload)
        members = [path.relative_to(root).as_posix() for path in root.rglob("*")]
        packed = flags.located(load.load(root / WORKLOAD), root, members)
        if len(packed.parameters) < len(workload.parameters):
            packed = replace(packed, parameters=workload.parameters)

        result, seen = trying.try_files(replace(case, workload=packed, lane=lane))
        finding = seen or case.finding
        culprit = reproducer.find(case, replace(case, workload=packed, lane=lane, finding=seen))
        alone = reproducer.pack(culprit, allowance, scrubber, notes)
        earlier = case.report and _scrubbed(reproducer.in_report(case.report, alone), scrubber)
        window = earlier.before_shrinking().window if earlier and lane.holds else None
        manifest = Manifest(
            version=VERSION,
            workload=scrubber.text(workload.name),
            settings=Settings.of(lane, case.limits),
            seed=case.seed if finding is None or finding.seed is None else finding.seed,
            finding=finding and _with_log(finding, root, scrubber),
            trials=result.trials,
            failures=result.failures if seen else 0,
            own_runtime=lane.runtime is not None,
            launcher=bool(lane.launcher),
            own_compiler=bool(lane.compiler) or msgspec.UNSET,
            missing_weights=allowance.missing,
            versions=_versions(case),
            cpu=result.cpu or msgspec.UNSET,
            window=window.replace(command=None) if window else msgspec.UNSET,
        )
        plan = spell_steps(packed, file, manifest, folder, result.findings)
        plan.pass_alone = alone.command if finding and finding.in_compiler else None
        waited = case.limits.timeout or trying.hang_seconds(finding, result)
        (root / SCRIPT).write_text(script.render(plan, manifest, waited), encoding="utf-8")
        manifest.stock_tools, said = trying.try_script(root, manifest, waited + result.seconds)

        if earlier:
            (root / "report.json").write_text(json.render(earlier), encoding="utf-8")
        commands = issue.Commands(script.outline(plan, manifest, waited), scrubber.text(said))
        guilty = culprit.pass_name if culprit else None
        text = issue.render(manifest, commands, root / file.program, earlier, output.name, guilty)
        (root / ISSUE).write_text(text, encoding="utf-8")
        (root / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        Contents.read(root, members, output)  # what `replay` would refuse is not written
        allowance.take_out()
        with activity(f"Writing {output}"):
            archive.pack(root, output)
        paths = str(root / file.program), str(workload.program)
        result.findings = [found.with_source_paths(*paths) for found in result.findings]
    result.outputs = []
    if size := allowance.recorded_bytes:
        notes.append(f"It holds {format_size(size)} of real values from inside the model.")
    summary = Packed(file=str(output), size=output.stat().st_size, stock_tools=manifest.stock_tools)
    return Report(
        command="bundle",
        workload=workload.name,
        lanes=[result],
        findings=[finding] if finding and not seen else [],
        notes=[*notes, *_tell(manifest, summary, earlier)],
        bundle=summary,
    )


def _with_log(finding: Finding, root: Path, scrubber: Scrubber) -> Finding:
    name = None
    # A report from elsewhere could name any file as its log.
    if finding.log and Path(finding.log).resolve().is_relative_to(cache.root().resolve() / "log"):
        with suppress(OSError):
            text = scrubber.text(Path(finding.log).read_text(errors="replace"))
            (root / "logs").mkdir(exist_ok=True)
            (root / "logs/failure.log").write_text(text, encoding="utf-8")
            name = "logs/failure.log"
    plain = scrubber.document(msgspec.to_builtins(finding))
    return msgspec.convert(plain, Finding).replace(log=name)


def _scrubbed(report: Report, scrubber: Scrubber) -> Report:
    """Its origin is a command line, which the workload file replaces."""
    document = loads(json.render(report.replace(origin=None)))
    return msgspec.convert(scrubber.document(document), Report)


def _versions(case: Case) -> dict[str, str]:
    lane = case.lane
    runtime = releases.get(lane.iree_runtime or lane.iree).version
    compiler = compiler_of(lane).name
    if lane.compiler:
        compiler = f"built from source, {own_compiler(lane.compiler).version or ''}"
    versions = {
        "IREE compiler": compiler,
        "IREE runtime": "built from source" if lane.runtime else runtime,
        "System": f"{platform.system()} {platform.machine()}, {' '.join(platform.libc_ver())}",
        "CPU": f"{machine.cpu().name or 'unknown'}, {count(machine.cores(), 'core')}",
        "Python": platform.python_version(),
    }
    for package in ("ireeharness", "jax"):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return {name: value.strip(", ") for name, value in versions.items()}


def _tell(manifest: Manifest, summary: Packed, earlier: Report | None) -> list[str]:
    trials = count(manifest.trials, "trial")
    if manifest.failures:
        notes = [f"The packed files fail in {manifest.failures:,} of {trials}."]
    elif manifest.finding:
        notes = [f"The report's failure did not show again in {trials} of the packed files."]
    else:
        notes = [f"It did not fail in {trials}. Start from triage's --json report to pack a fault."]
    if manifest.finding:
        notes.append(
            {
                True: f"{SCRIPT} shows it with stock IREE tools alone.",
                False: f"Stock IREE tools did not show it, and {ISSUE} says so.",
                None: f"{SCRIPT} could not be tried with stock IREE tools here.",
            }[manifest.stock_tools]
        )
    notes += [
        f"{weights.name} ({format_size(weights.size)}) was left out. --with-weights packs it."
        for weights in manifest.missing_weights
    ]
    wrote = f"Wrote {summary.file} ({format_size(summary.size)})."
    if doubt := issue.why_not_to_file(manifest.finding, earlier):
        return [*notes, f"{wrote} Do not file it with IREE: {doubt}."]
    return [*notes, f"{wrote} Its {ISSUE} is ready to paste into an issue."]
