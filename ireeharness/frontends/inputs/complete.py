"""Completes a workload's calls, and checks their number of inputs before anything is compiled."""

from dataclasses import replace

from ireeharness.compiler import flags
from ireeharness.errors import UsageError, WrongInputCount
from ireeharness.frontends.inputs.declarations import Declarations, of_values
from ireeharness.frontends.inputs.maker import Made, Maker, NoValidInputs, is_random
from ireeharness.results import Lane
from ireeharness.units import count
from ireeharness.workload import Call, Workload
from ireeharness.workload.options import WorkloadOptions
from ireeharness.workload.values import RANDOM

# With it, the compiler replaces each function by one that makes its own inputs.
_STAND_INS = "iree-flow-export-benchmark-funcs"


def complete(workload: Workload, options: WorkloadOptions, lane: Lane) -> Workload:
    """Inputs that cannot be made, or are too few or too many, become its `input_error`."""
    if workload.input_error or _STAND_INS in map(flags.name_of, flags.of_user(workload, lane)):
        return workload
    declarations = Declarations(workload)
    distinct = dict.fromkeys(Call(call.function, call.inputs) for call in workload.calls)
    try:
        made = {
            call: inputs
            for call in distinct
            if (inputs := _made(workload, call, declarations, options, lane))
        }
    except (WrongInputCount, NoValidInputs) as error:
        return replace(workload, input_error=error)
    if not made:
        unused = ["--dim changes nothing, as no input is made."] if options.dims else []
        return replace(workload, notes=(*workload.notes, *unused))

    def completed(call: Call) -> Call:
        new = made.get(Call(call.function, call.inputs))
        return replace(call, inputs=new.inputs) if new else call

    return replace(
        workload,
        calls=tuple(map(completed, workload.calls)),
        notes=tuple(dict.fromkeys([*workload.notes, *(each.note for each in made.values())])),
        inputs_are_made=True,
        doubt=next((each.doubt for each in made.values() if each.doubt), None),
    )


def _made(
    workload: Workload, call: Call, declarations: Declarations, options: WorkloadOptions, lane: Lane
) -> Made | None:
    """`None` if the call stays as it is."""
    given, asked = call.inputs, any(map(is_random, call.inputs))
    if not asked and declarations.seems_to_take(call.function, len(given)):
        return None
    if not (declaration := declarations.of(call.function)):
        if RANDOM in given:
            raise UsageError(
                f"`random` needs a type here: the signature of {call.function or workload.name} "
                "cannot be read, or has more than tensors and numbers",
                "Write it like --input 2x3xf32=random.",
            )
        return Maker(workload, call, of_values(call), options, lane).make() if asked else None
    wanted = len(declaration.arguments)
    if wanted and given in ((), (RANDOM,)):
        given = (RANDOM,) * wanted
    if len(given) != wanted:
        raise WrongInputCount(
            f"{declaration.function} takes {count(wanted, 'input')}, and was given {len(given)}",
            f"Its signature is {declaration.signature}. "
            "Give one --input for each, with `random` for any that is to be made, or give none.",
        )
    if not any(map(is_random, given)):
        return None
    return Maker(workload, replace(call, inputs=given), declaration, options, lane).make()
