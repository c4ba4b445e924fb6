"""What a code-scanning alert says of each kind of finding."""

from typing import NamedTuple

from ireeharness.results import Kind


class Rule(NamedTuple):
    what: str
    how_seen: str
    next_step: str


_TRIAGE = "`ireeharness triage` on the same workload says which layer is at fault."

RULES: dict[Kind, Rule] = {
    "race": Rule(
        "Two accesses to the same memory, one a write, have no order between them.",
        "A checked lane saw both accesses. The result can vary, even if it was right this time.",
        f"Check promises such as a scatter's `unique_indices`. {_TRIAGE}",
    ),
    "out-of-bounds": Rule(
        "An access lies outside its tensor or allocation.",
        "A checked lane saw the access. Without checks it may crash or change other data.",
        f"Check the indices and shapes that the operation is given. {_TRIAGE}",
    ),
    "use-after-free": Rule(
        "Memory is used after it was freed.",
        "A sanitizer or the allocator saw the use, or a second free.",
        f"Compare the stack of the use with that of the free. {_TRIAGE}",
    ),
    "stack-overflow": Rule(
        "A thread runs out of stack.",
        "A kernel or a recursion needed more stack than its thread has.",
        f"On a worker, try a larger `--task_worker_stack_size`. {_TRIAGE}",
    ),
    "memory-growth": Rule(
        "Memory leaks, or rises with the steps or iterations.",
        "A leak checker found blocks that were never freed, or the measured memory kept rising.",
        f"Look at the stack of the allocation, if there is one. {_TRIAGE}",
    ),
    "memory-limit": Rule(
        "The program needs more memory than it may have.",
        "An allocation was refused, or the process went over its limit.",
        "Raise `--memory-limit`, or find the largest size that fits with `ireeharness sweep`.",
    ),
    "crash": Rule(
        "The compiler or the runtime dies of a signal.",
        "The stack shows where it died, which need not be where the fault began.",
        _TRIAGE,
    ),
    "hang": Rule(
        "The compiler or the runtime stops making progress.",
        "Every thread was waiting, or the work outlasted its time.",
        f"If it is only slow, raise `--timeout`. {_TRIAGE}",
    ),
    "error": Rule(
        "IREE or a sanitizer reports an error.",
        "The alert's message quotes it.",
        f"Check the inputs against the error's text. {_TRIAGE}",
    ),
    "compile-error": Rule(
        "The compiler refuses a valid program.",
        "The program parses and verifies, and iree-compile ends with the diagnostic in the alert.",
        "`ireeharness triage` on the same workload looks for the op, the pass and a way around.",
    ),
    "wrong-result": Rule(
        "A result differs from its reference.",
        "The reference is an expected output, a framework, another lane or other trials.",
        _TRIAGE,
    ),
    "non-finite": Rule(
        "A result has a NaN or an infinity.",
        "The alert's message says which result, and where in it.",
        "`ireeharness triage` on the same workload looks for the op that makes it.",
    ),
}
