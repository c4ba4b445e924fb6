"""For a crash, a hang, a memory runaway or a diagnostic of the compiler: the pass and the op."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from ireeharness.compiler.diagnostic import Diagnostic, first_error
from ireeharness.culprits.compiling import guilty, op, reproducer
from ireeharness.culprits.compiling.job import Job
from ireeharness.culprits.compiling.trace import Position
from ireeharness.culprits.search import Failure, Lead
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host import stopping
from ireeharness.progress import activity
from ireeharness.results import Finding
from ireeharness.results.report import Culprit, PassRole
from ireeharness.workload.spec import is_module

WATCHING = "the compiler, pass by pass"
UNVERIFIED = "the pass, without the verifier"
PHASES = "the compiler, phase by phase"
ALONE = "the pass alone, in iree-opt"

_UNSUPPORTED = re.compile(
    r"(?i)failed to legalize|explicitly marked illegal|illegal (?:op|dialect)|still exists"
    r"|un(?:supported|implemented|handled)|not (?:yet |currently )?(?:supported|implemented)"
)
_TO_LLVM = re.compile(r"(?i)translat")
_THROUGH_LLVM = ("llvm-cpu", "cuda", "rocm")

_SENTENCES: dict[PassRole, str] = {
    "crashes": "It dies in the pass {name}.",
    "hangs": "The pass {name} does not finish.",
    "refuses": "The error comes from the pass {name}.",
    "unsupported-op": "The pass {name} reports an op, or a form of one, that it does not support.",
    "invalid-ir": "The pass {name} makes IR that does not verify.",
}
_OUT_OF_MEMORY = "It runs out of memory in the pass {name}."


def find(failure: Failure) -> Lead:
    """What matters most comes first, as the time may not last for a large program."""
    lead, finding, found = Lead(), failure.finding, None
    error = _diagnostic(finding)
    with _step(lead, WATCHING, share=0.5):
        found = _find_pass(failure, lead)
    if found:
        _conclude(found[1], failure, error, _role(finding), lead)
    # The search cuts the main program, so it can only find what is in that one.
    if not found or found[0].program == failure.workload.program:
        with _step(lead, op.CUTTING, share=0.6 if found else 1):
            op.find(failure, error, lead)
    if not found:
        return lead
    small = found
    with _step(lead, ALONE, share=0.6):
        small = guilty.narrowed(*found, finding)
        _keep_input(*small, finding, lead)
    if error and not error.by_linker:
        with _step(lead, UNVERIFIED, share=0.5):
            _conclude(found[1], failure, error, _kind_of_error(*small, error, lead), lead)
    with _step(lead, PHASES, share=1):
        lead.culprit = lead.culprit.replace(phase=guilty.phase(found[0], found[1].innermost))
    if any(row.experiment == ALONE and row.status == "pass" for row in lead.evidence):
        lead.summary += " Its input was kept, but iree-opt does not fail like that on it."
    return lead


def find_reproducer(failure: Failure) -> Culprit:
    """Only the pass, its input and the command that runs it, as far as they can be had."""
    lead = Lead()
    with _step(lead, ALONE, share=1):
        if found := _find_pass(failure, lead):
            _keep_input(*guilty.narrowed(*found, failure.finding), failure.finding, lead)
    return lead.culprit


@contextmanager
def _step(lead: Lead, name: str, share: float) -> Iterator[None]:
    """One that cannot be finished in its share of the time is listed as not checked."""
    try:
        with stopping.within(stopping.seconds_left() * share), activity(f"Experiment: {name}"):
            yield
    except MachineTrouble:
        raise
    except CannotTest as error:
        lead.remark(name, "skip", error.cause)


def _diagnostic(finding: Finding) -> Diagnostic | None:
    if finding.kind != "compile-error" or not finding.log:
        return None
    return first_error(Path(finding.log).read_text(errors="replace"))


def _find_pass(failure: Failure, lead: Lead) -> tuple[Job, Position] | None:
    for program in (path for path in failure.workload.programs if not is_module(path)):
        job = Job.of(failure, program)
        if found := guilty.position(job, failure.finding):
            run, on = found.innermost, f", on {found.executable}" if found.executable else ""
            lead.remark(WATCHING, "fail", f"{failure.finding.kind} in {run.name or run.title}{on}")
            lead.culprit = lead.culprit.replace(pass_name=run.name or None)
            return job, found
    lead.remark(WATCHING, "pass", "it compiles on one thread, with no sanitizer or probe")
    return None


def _role(finding: Finding) -> PassRole:
    if finding.kind == "compile-error":
        return "refuses"
    return "hangs" if finding.kind == "hang" else "crashes"


def _kind_of_error(job: Job, found: Position, error: Diagnostic, lead: Lead) -> PassRole:
    if guilty.only_fails_to_verify(job, found.innermost):
        lead.remark(UNVERIFIED, "pass", "it finishes, so the error is about the IR that it makes")
        return "invalid-ir"
    return "unsupported-op" if _UNSUPPORTED.search(error.text) else "refuses"


def _conclude(
    found: Position, failure: Failure, error: Diagnostic | None, role: PassRole, lead: Lead
) -> None:
    sentence = _OUT_OF_MEMORY if failure.finding.kind == "memory-limit" else _SENTENCES[role]
    lead.summary = sentence.format(name=found.innermost.name or found.innermost.title)
    codegen = _part_of_codegen(found, failure.lane.target_backend, error)
    lead.culprit = lead.culprit.replace(pass_role=role, codegen=codegen)


def _part_of_codegen(
    found: Position, backend: str, error: Diagnostic | None
) -> Literal["mlir", "llvm", "linker"] | None:
    """One pass hands each executable to LLVM, and then to the linker."""
    if found.executable is None:
        return None
    if "serialize" not in found.innermost.name or backend not in _THROUGH_LLVM:
        return "mlir"
    if error and (error.by_linker or "failed to link" in error.text):
        return "linker"
    return "mlir" if error and _TO_LLVM.search(error.text) else "llvm"


def _keep_input(job: Job, found: Position, finding: Finding, lead: Lead) -> None:
    made = reproducer.make(job, found, finding)
    lead.culprit = lead.culprit.replace(reproducer=str(made.path))
    if made.fails_alike:
        lead.remark(ALONE, "fail", "it fails in the same way")
        lead.culprit = lead.culprit.replace(command=made.command(job.compiler.tool("iree-opt")))
    elif made.fails_alike is None:
        lacking = "time" if job.compiler.has_own("iree-opt") else "iree-opt with this compiler"
        raise CannotTest(f"There was no {lacking}. Try it with {shlex.join(made.flags)}")
    else:
        lead.remark(ALONE, "pass", f"it does not fail like that with {shlex.join(made.flags)}")
