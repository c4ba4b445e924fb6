"""Turns the status with which our `check` module ends a call into a finding, with its line."""

import re
from contextlib import suppress

import numpy as np

from ireeharness.compiler import check_module
from ireeharness.compiler.compile import lower_to_vm
from ireeharness.engines.setting import Setting
from ireeharness.errors import HarnessError
from ireeharness.results import Details, Fault, Finding
from ireeharness.results.signature import signature
from ireeharness.workload import dtypes, vmfb

_FIELD = re.compile(r"\b(\w+)=0x([\da-f]{16})")
# The module, the function's name or number, and the position in it just after the call.
_FRAME = re.compile(r"\[ *\d+\] +bytecode ([^.@\s]+)(?:\.(.+?)|@(\d+)):(\d+) ")
_CALL = re.compile(rf'vm\.call @{check_module.NAME}\.(\w+)\(.* loc\((?:[^"]*|.*?)"([^"]+)":(\d+)')


def to_finding(text: str, call: object, setting: Setting) -> Finding | None:
    """`None` for any other status. `call` is the index of the one that failed, if it was one."""
    _, failed, rest = text.partition(check_module.FAILED)
    if not failed:
        return None
    function = setting.calls[call].function.name if isinstance(call, int) else None
    op, place, source = _locate(rest, setting)
    how, details = _how(rest.partition("\n")[0])
    name = f"check.{op}" if op else "A check"
    where = f" in @{function}" if function else ""
    where += f" ({place})" if place and not source else ""
    line = source and f"line {source.rpartition(':')[2]}"
    return Finding(
        kind="wrong-result",
        message=f"{name}{where} does not hold{how}",
        signature=signature("wrong-result", function, name, line or place),
        source=source,
        details={**details, "check": op},
    )


def _locate(text: str, setting: Setting) -> tuple[str, str | None, str | None]:
    """The op, which of the module's checks it is, and its line. Each as far as it can be found.

    A module's own source map does not serve: recent compilers keep it for one function alone.
    """
    assert setting.compiled is not None
    names = [module.name for module in setting.compiled.contents]
    frames = (frame for frame in _FRAME.findall(text) if frame[0] in names)
    if not (frame := next(frames, None)):
        return "", None, None
    index, function = names.index(frame[0]), frame[1] or int(frame[2])
    ops, number = vmfb.calls_to(
        setting.compiled.modules[index], check_module.NAME, function, int(frame[3])
    )
    if number is None:
        return "", None, None
    program, source = setting.workload.programs[index], None
    with suppress(HarnessError, Fault):
        calls = _CALL.findall(lower_to_vm(setting.workload, setting.lane, setting.limits, program))
        if [op for op, _, _ in calls] == ops:
            source = ":".join(calls[number][1:])
    return ops[number], f"number {number + 1} of the module's {len(ops)}", source


def _how(text: str) -> tuple[str, Details]:
    if check_module.UNLIKE in text:
        return f": {check_module.UNLIKE}", {}
    fields = {name: int(number, 16) for name, number in _FIELD.findall(text)}
    if not fields.keys() >= set(check_module.FIELDS):
        return "", {}
    actual, expected = (_number(fields[name], fields["type"]) for name in ("actual", "expected"))
    atol, rtol = (float(np.uint32(fields[name]).view(np.float32)) for name in ("atol", "rtol"))
    details = Details(first_index=str([fields["first"]]), count=fields["count"], actual=actual)
    how = f" at {fields['count']:,} of {fields['total']:,} elements: "
    how += f"element {fields['first']} is {actual}"
    if actual == expected:  # it has one operand, which must not be zero
        return how, details
    how += f", expected {expected}"
    how += f" (atol {atol:.3g}, rtol {rtol:.3g})" if atol or rtol else ""
    return how, {**details, "expected": expected, "atol": atol, "rtol": rtol}


def _number(bits: int, element_type: int) -> str:
    dtype = dtypes.from_hal(element_type)
    if dtype is None or dtypes.to_numpy(dtype).itemsize > 8:  # packed, or half of an element
        return hex(bits)
    kind = dtypes.to_numpy("ui8" if dtype == "i1" else dtype)
    return str(np.frombuffer(bits.to_bytes(kind.itemsize, "little"), kind)[0])
