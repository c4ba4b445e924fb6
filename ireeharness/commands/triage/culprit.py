"""Says which ONNX node is at fault, where the verdict's source leaves no doubt of it."""

from ireeharness.results import Verdict, nodes
from ireeharness.results.report import Culprit
from ireeharness.workload import Workload

# In the other layers, a fault may only have happened to show in an op.
_OF_AN_OP = ("compiler", "kernel", "input")


def node(verdict: Verdict, workload: Workload) -> Culprit | None:
    if verdict.layer not in _OF_AN_OP or not (named := nodes.parse(verdict.source)):
        return None
    # A node that only moves data has no dispatch, and can make another's results wrong.
    is_wrong = verdict.kind == "wrong-result" and verdict.layer != "input"
    if is_wrong and workload.program.read_bytes().count(nodes.MARK.encode()) > 1:
        return None
    return Culprit(op=named.op, node=named.name)
