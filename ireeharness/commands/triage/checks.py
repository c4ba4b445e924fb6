"""What triage asks about a `check.expect_*` op that failed, where there is no result to judge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ireeharness.errors import CannotTest
from ireeharness.results import Details, Finding
from ireeharness.trials import judge
from ireeharness.workload import Value, Workload, dtypes
from ireeharness.workload.compare import tolerance_of
from ireeharness.workload.spec import Excuse

_SIDES = ("actual", "expected")


def fail_alike(symptom: Finding, findings: Sequence[Finding]) -> bool:
    """Whether one of them is the same check, failing on the same numbers."""

    def outline(finding: Finding) -> list[object]:
        details = finding.details
        numbers = [f"{_parse(details.get(side, '0')):.5g}" for side in _SIDES]
        return [finding.signature, details.get("first_index"), details.get("count"), *numbers]

    return outline(symptom) in map(outline, findings)


def find_excuse(workload: Workload, finding: Finding, seconds: float) -> Excuse | None:
    """Asks the workload's reference for the check's operands, at the first element that failed.

    Raises `CannotTest` where that cannot tell.
    """
    reference, call, details = judge.reference_of(workload), finding.call or 0, finding.details
    if workload.separate:
        workload, call = replace(workload, calls=(workload.calls[call],)), 0
    traced = reference.intermediates(workload, call, seconds)
    operands = [t.value for t in traced if t.op.startswith("check.") and t.source == finding.source]
    scalar = details["check"] in ("expect_true", "expect_false")
    if not operands or not (scalar or "first_index" in details):
        raise CannotTest(f"{reference.name} cannot be asked about this check")
    index = int(details.get("first_index", "0").strip("[]"))
    # A function that is called twice has its checks twice.
    for pair in zip(operands[::2], operands[1::2], strict=True):
        if index >= pair[0].array.size:
            continue
        actual, expected = (value.array.flat[index].item() for value in pair)
        if not _holds(details, actual, expected):
            return Excuse(f"{reference.name} fails this check too: it computes {actual:.9g}.", True)
        if not scalar and _is_rounding(details, pair, index):
            return Excuse(
                f"{reference.name} computes {actual:.9g}, which differs only by rounding."
            )
    return None


def _holds(details: Details, actual: complex, expected: complex) -> bool:
    if "expected" not in details:
        return bool(actual) != (details["check"] == "expect_false")
    if isinstance(actual, int):
        return actual == expected
    return bool(np.isclose(actual, expected, details["rtol"], details["atol"], equal_nan=True))


def _is_rounding(details: Details, pair: Sequence[Value], index: int) -> bool:
    if "expected" not in details or not dtypes.is_float(pair[0].dtype):
        return False
    ours = [_parse(str(details.get(side))) for side in _SIDES]
    theirs = [value.array.flat[index].item() for value in pair]
    return bool(np.allclose(ours, theirs, tolerance_of(pair[0].dtype), 0, equal_nan=True))


def _parse(number: object) -> complex:
    """Packed elements are spelled in hexadecimal."""
    text = str(number)
    return int(text, 16) if text.startswith("0x") else complex(text)
