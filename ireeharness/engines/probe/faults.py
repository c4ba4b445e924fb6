"""Puts the faults that the probe recorded into words."""

from typing import Any

from ireeharness.engines.probe.record import Fault, FaultKind, Party
from ireeharness.results import Details, Finding, Frame, Kind, Stack
from ireeharness.results.signature import signature
from ireeharness.units import count

_VERBS = {True: "wrote", False: "read"}
_ACCESSES = {True: "write", False: "read"}


def describe(fault: Fault) -> Finding:
    first = fault.first
    common: dict[str, Any] = {
        "dispatch": _name(first),
        "call": fault.call,
        "thread": fault.worker,
    }
    if fault.kind in (FaultKind.OUT_OF_BOUNDS, FaultKind.USE_AFTER_FREE):
        return _stray(fault, common)
    if fault.kind in (FaultKind.WORKGROUP_RACE, FaultKind.DISPATCH_RACE):
        return _race(fault, common)
    return _breach(fault, common)


def _stray(fault: Fault, common: dict[str, Any]) -> Finding:
    party = fault.first
    kind: Kind = "out-of-bounds" if fault.kind is FaultKind.OUT_OF_BOUNDS else "use-after-free"
    who = f"Workgroup {party.workgroup} of {_name(party)}"
    size = count(fault.size, "byte")
    did = f"{_VERBS[party.writes]} {size} at offset {party.offset} of binding {party.binding}"
    details: Details = {"tool": "probe", "access": _ACCESSES[party.writes], "bytes": fault.size}
    details["binding_length"] = party.length
    if party.binding is None:
        message = f"{who} {_VERBS[party.writes]} {size}, though it has no bindings"
    elif kind == "use-after-free":
        message = f"{who} {did}, which had been freed"
        if fault.size == 0:
            message = f"{who} was running when binding {party.binding} was freed"
    elif 0 <= party.offset <= party.length - fault.size:
        message = f"{who} {did}, which reaches past the memory allocated for it"
        details["binding_exceeds_allocation"] = 1
    else:
        message = f"{who} {did}, which holds {count(party.length, 'byte')}"
    if fault.remark and fault.second.binding is not None:
        message += f"; the access fell in binding {fault.second.binding}"
        details["fell_in_binding"] = fault.second.binding
    return Finding(
        kind=kind,
        message=message,
        signature=signature(kind, _name(party)),
        site="kernel",
        workgroups=(party.workgroup,),
        binding=party.binding,
        offset=party.offset,
        stacks=(_stack(party, fault.size),),
        details=details,
        **common,
    )


def _race(fault: Fault, common: dict[str, Any]) -> Finding:
    first, second = fault.first, fault.second
    place = f"{count(fault.size, 'byte')} at offset {first.offset} of binding {first.binding}"
    details: Details = {
        "tool": "probe",
        "access": f"write-{_ACCESSES[second.writes]}",
        "bytes": fault.size,
    }
    if fault.kind is FaultKind.WORKGROUP_RACE:
        details["between"] = "workgroups"
        message = (
            f"Workgroup {first.workgroup} of {_name(first)} wrote {place}, which workgroup "
            f"{second.workgroup} {'also wrote' if second.writes else 'read'}"
        )
        names = [_name(first)]
    else:
        details |= {"between": "dispatches", "other_dispatch": _name(second)}
        details["barrier"] = "absent" if fault.remark else "unknown"
        why = "the program has no barrier between them" if fault.remark else "they ran together"
        message = (
            f"{_name(first)} wrote {place}, which {_name(second)} "
            f"{'also wrote' if second.writes else 'read'}, and {why}"
        )
        names = sorted([_name(first), _name(second)])
    if second.binding is not None and (len(names) == 2 or second.binding != first.binding):
        details["other_binding"] = second.binding
    return Finding(
        kind="race",
        message=message,
        signature=signature("race", *names),
        site="kernel",
        workgroups=(first.workgroup, second.workgroup),
        binding=first.binding,
        offset=first.offset,
        stacks=(_stack(first, fault.size), _stack(second, fault.size)),
        details=details,
        **common,
    )


def _breach(fault: Fault, common: dict[str, Any]) -> Finding:
    first, name = fault.first, _name(fault.first)
    kind: Kind = "error"
    workgroups: tuple[tuple[int, int, int], ...] = ()
    if fault.kind is FaultKind.REPEATED:
        clause, workgroups = "repeated", (first.workgroup,)
        what = f"ran workgroup {first.workgroup} of {name} twice"
    elif fault.kind is FaultKind.DROPPED and fault.size:
        clause, workgroups = "dropped", (first.workgroup,)
        more = f" and {fault.size - 1} more" if fault.size > 1 else ""
        what = f"went on without running workgroup {first.workgroup}{more} of {name}"
    elif fault.kind is FaultKind.DROPPED:
        clause, what = "dropped", f"let a call return without running {name}"
    elif fault.kind is FaultKind.LATE:
        clause, kind, what = "late", "race", f"ran {name} after its call had returned"
    elif fault.second.kernel:
        clause, kind = "order", "race" if fault.remark else "error"
        state = "was still running" if fault.remark else "had not run"
        what = f"started {name} while {_name(fault.second)}, before a barrier, {state}"
    else:
        clause, what = "order", f"ran {name} where the compiled program has no place for it"
    return Finding(
        kind=kind,
        message=f"The scheduler {what}",
        # The fault is the scheduler's, whichever dispatch it happens to strike.
        signature=signature(kind, "scheduler's contract", clause),
        site="scheduler",
        workgroups=workgroups,
        details={"tool": "probe", "contract": clause},
        **common,
    )


def _stack(party: Party, size: int) -> Stack:
    frame = Frame(function=_name(party))
    title = f"{_ACCESSES[party.writes]} of {count(size, 'byte')} by workgroup {party.workgroup}"
    return Stack(title=title, frames=(frame,), faulting=True)


def _name(party: Party) -> str:
    return party.kernel.name if party.kernel else "an unrecorded dispatch"
