"""The words for a verdict's culprit, which every format shares. They claim only what was shown."""

from ireeharness.results import nodes
from ireeharness.results.report import Culprit, PassRole, Place, Verdict

_MOST_IN_GROUP = 8

_OF_A_PASS: dict[PassRole | None, str] = {
    "crashes": "the compiler dies in it",
    "hangs": "it does not finish",
    "refuses": "it gives the error",
    "unsupported-op": "it does not support the op, or this form of it",
    "invalid-ir": "it makes IR that does not verify",
    "right-without": "the result is right without it",
}
_OF_CODEGEN = {"mlir": "MLIR", "llvm": "LLVM", "linker": "the linker"}


def line(verdict: Verdict | None) -> str:
    """Such as `Culprit: onnx.Sqrt, node layer3/Sqrt`. Empty if none was found."""
    if not (verdict and (culprit := verdict.culprit)):
        return ""
    parts = clauses(culprit)
    if op := op_text(culprit):
        parts.insert(0, op if culprit.node else op + _at(verdict.source))
    return f"Culprit: {'; '.join(parts)}" if parts else ""


def op_text(culprit: Culprit) -> str:
    if not culprit.op:
        return ""
    op = f"{culprit.op} (node {culprit.node})" if culprit.node else culprit.op
    return f"{len(culprit.group)} ops that end with {op}" if len(culprit.group) > 1 else op


def clauses(culprit: Culprit) -> list[str]:
    """A few words on each part of it but the op."""
    parts = []
    if culprit.window:
        parts.append(f"with a thread held at {culprit.window.site}")
    if culprit.pass_name:
        how = "right without" if culprit.pass_role == "right-without" else "in"
        parts.append(f"{how} the pass {culprit.pass_name}")
    elif culprit.codegen:
        parts.append(f"in code generation ({_OF_CODEGEN[culprit.codegen]})")
    elif culprit.phase:
        parts.append(f"in the phase {culprit.phase}")
    if culprit.flags:
        parts.append(f"gone without {' '.join(culprit.flags)}")
    return parts


def facts(verdict: Verdict) -> list[tuple[str, object]]:
    """All but the window and the command, which the formats set apart. Some values are empty."""
    culprit = verdict.culprit or Culprit()
    role = _OF_A_PASS.get(culprit.pass_role)
    group = [_place_text(place) for place in culprit.group[-_MOST_IN_GROUP:]]
    if earlier := len(culprit.group) - len(group):
        group.insert(0, f"{earlier:,} earlier ops")
    iteration, given = culprit.iteration, "Group input" if group else "Operand"
    return [
        ("Op", culprit.op),
        ("Node", culprit.node),
        ("Source", culprit.op and verdict.source),
        *((f"{given} {number}", text) for number, text in enumerate(culprit.operands)),
        ("Error", culprit.error),
        ("Iteration", iteration is not None and f"{iteration:,}, counted from 0"),
        ("Group", "; ".join(group)),
        ("Pass", culprit.pass_name and ": ".join(filter(None, (culprit.pass_name, role)))),
        ("Phase", culprit.phase),
        ("Codegen", culprit.codegen and _OF_CODEGEN[culprit.codegen]),
        ("Flags", culprit.flags and f"the fault goes without {' '.join(culprit.flags)}"),
        ("Reproducer", culprit.reproducer),
    ]


def command_text(culprit: Culprit) -> str:
    """What to put before its command."""
    if culprit.pass_role in (None, "right-without"):
        return "To repeat the experiment:"
    return "To run that pass alone:"


def _place_text(place: Place) -> str:
    if node := nodes.parse(place.source):
        return f"{place.op} (node {node.name})"
    return place.op + _at(place.source)


def _at(source: str | None) -> str:
    """Without its folder. A model's nodes have slashes in their names, and no line."""
    return f" at {source.rpartition('/')[2]}" if source and not nodes.model_of(source) else ""
