"""The detectors, each with the experiment that proves it.

Every fault is the program's own, and comes in every run, on any release and processor.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ireeharness.commands.doctor.proof import Detector, Proof, Twins, false_alarm, run
from ireeharness.compiler.tools import Ability, compiler_of
from ireeharness.diagnostics.logs.faults import parse
from ireeharness.errors import CannotTest
from ireeharness.reference.job import Job
from ireeharness.reference.xla import XlaReference
from ireeharness.results import Finding, Lane, Limits, Sanitizer
from ireeharness.results.lane import EVERY_SITE
from ireeharness.toolchain import build, sanitizers
from ireeharness.trials import judge
from ireeharness.units import count, format_size
from ireeharness.workload import Call, Workload, values

Lanes = Mapping[Sanitizer, Lane]

_PROGRAMS = Path(__file__).with_name("programs")

# In elements of four bytes.
_BEYOND_ANY_MAPPING = 1 << 50  # and below the top byte of an address, which arm64 ignores
_LARGE_FRAME = 1 << 20  # more than a worker's stack, and less than the gap below it

_MEMORY_LIMIT = 256 << 20
_TIMEOUT = 2.0
_FEWEST_FRAMES = 3
# Several of the first seeds reorder the workgroups, and more leave them alone.
_CHAOS_TRIALS = 16
# The first five survey the scheduler.
_HELD_TRIALS = 8


def _call(program: str, function: str, *inputs: object, gives: str | None = None) -> Workload:
    expected = (values.parse(gives),) if gives else ()
    call = Call(function, tuple(values.parse_all([str(given) for given in inputs])), expected)
    return Workload(program, _PROGRAMS / program, (call,))


def _strided(stride: int) -> Workload:
    return _call("kernels.mlir", "strided", stride, gives="4xi32=0,1,2,3" if stride == 1 else None)


def _spinning(ends: bool, elements: int = 1) -> Workload:
    return _call("kernels.mlir", "spinning", elements, int(ends), gives="1xi32=7")


def _fence(signalled: bool) -> Workload:
    return _call("fence.mlir", "wait", int(signalled))


def _probed(lane: Lane) -> Lane:
    """A plain lane goes without the probe where it must, which is no miss."""
    if not (compiler := compiler_of(lane)).can(Ability.PROBED_LIBRARIES):
        raise CannotTest(
            f"It takes the probe, for which IREE {compiler.name} is too old",
            f"Use {Ability.PROBED_LIBRARIES.value} or later.",
        )
    return lane


def _crash(lanes: Lanes) -> Proof:
    return Twins(
        _strided(1),
        _strided(_BEYOND_ANY_MAPPING),
        "a wild store's signal, and the kernel and workgroup that made it",
        lambda found: (
            (found.kind, found.site, found.dispatch) == ("crash", "kernel", "store_kernel")
            and found.signal in ("SIGSEGV", "SIGBUS")
            and bool(found.workgroups)
        ),
    ).prove(_probed(lanes["plain"]))


def _stack_overflow(lanes: Lanes) -> Proof:
    return Twins(
        _call("kernels.mlir", "framed", 16, gives="1xi32=16"),
        _call("kernels.mlir", "framed", _LARGE_FRAME),
        f"a kernel's stack frame of {format_size(4 * _LARGE_FRAME)}",
        lambda found: (found.kind, found.site) == ("stack-overflow", "kernel"),
    ).prove(lanes["plain"])


def _deadlock(lanes: Lanes) -> Proof:
    return Twins(
        _fence(signalled=True),
        _fence(signalled=False),
        "a wait for a fence that nothing signals, without a timeout",
        lambda found: found.kind == "hang" and found.details.get("stopped") == "idle",
    ).prove(lanes["plain"])


def _stacks(lanes: Lanes) -> Proof:
    """Of a deadlock, as the unwinder stops at an embedded kernel. A timeout ends it, so that this
    does not rest on the deadlock's detection. Only iree-run-module has symbols.
    """

    def has_named_stacks(found: Finding) -> bool:
        stacks = [[frame.function or "" for frame in stack.frames] for stack in found.stacks]
        waiting = [names for names in stacks if any("fence" in name for name in names)]
        workers = [names for names in stacks if any("iree_task_worker" in n for n in names)]
        named = (sum(name.startswith("iree_") for name in names) for names in waiting)
        return bool(workers) and max(named, default=0) >= _FEWEST_FRAMES

    return Twins(
        _fence(signalled=True),
        _fence(signalled=False),
        "IREE's functions on the stacks of a waiting thread and of a worker",
        has_named_stacks,
    ).prove(lanes["plain"].replace(engine="tool"), Limits(timeout=_TIMEOUT))


def _endless_loop(lanes: Lanes) -> Proof:
    return Twins(
        _spinning(ends=True),
        _spinning(ends=False),
        f"a kernel that never returns, with a timeout of {_TIMEOUT:g} s",
        lambda found: (
            (found.kind, found.site) == ("hang", "kernel")
            and found.details.get("stopped") == "timeout"
        ),
    ).prove(lanes["plain"], Limits(timeout=_TIMEOUT))


def _memory_limit(lanes: Lanes) -> Proof:
    """The size is an input, so only sampling can see it. The call keeps it until it is stopped."""
    return Twins(
        _spinning(ends=True, elements=1024),
        _spinning(ends=False, elements=_MEMORY_LIMIT // 2),
        f"a tensor of twice the limit of {format_size(_MEMORY_LIMIT)}",
        lambda found: found.kind == "memory-limit",
    ).prove(lanes["plain"], Limits(memory=_MEMORY_LIMIT))


def _out_of_bounds(lanes: Lanes) -> Proof:
    return Twins(
        _strided(1),
        _strided(2),
        "a kernel's store just past its tensor, in the asan lane",
        lambda found: (found.kind, found.dispatch) == ("out-of-bounds", "store_kernel"),
    ).prove(lanes["asan"])


def _allocator(_lanes: Lanes) -> Proof:
    """No program can make IREE overrun the heap, so the Python of the workers does it."""
    preload = tuple(build.flavour("asan").preload)
    twin = sanitizers.write_to_heap(preload, 8)
    if found := parse(twin.output):
        return false_alarm(found)
    if twin.returncode:
        raise sanitizers.not_starting(preload, twin)
    fault = "a write just past a block from malloc, with ASan preloaded into this Python"
    if "out-of-bounds" in (f.kind for f in parse(sanitizers.write_to_heap(preload, 9).output)):
        return Proof("works", f"It found {fault}.")
    return Proof("missed", f"It did not find {fault}.")


def _race(lanes: Lanes) -> Proof:
    return Twins(
        _strided(1),
        _strided(0),
        "two workgroups that write one element, in the tsan lane",
        lambda found: found.kind == "race" and found.details.get("between") == "workgroups",
    ).prove(lanes["tsan"])


def _chaos(lanes: Lanes) -> Proof:
    """On local-sync, where nothing but chaos changes the order."""
    lane, faulty = _probed(lanes["plain"]).on_driver("local-sync"), _strided(0)
    if (unaided := run(faulty, lane, trials=_CHAOS_TRIALS).or_raise().result).failures:
        raise CannotTest(f"Its program fails without chaos too: {unaided.findings[0].message}")
    return Twins(
        _strided(1),
        faulty,
        "a result that depends on the workgroups' order, and is steady without chaos",
        lambda found: found.kind == "wrong-result" and found.details.get("against") == "trials",
    ).prove(lane.replace(chaos=True), trials=_CHAOS_TRIALS)


class _XlaOnSum(XlaReference):
    """Runs `sum`, whichever function IREE is given."""

    def _job(self, workload: Workload) -> Job:
        calls = tuple(replace(call, function="sum") for call in workload.calls)
        return super()._job(replace(workload, calls=calls))


def _reference(lanes: Lanes) -> Proof:
    xla = _XlaOnSum()

    def held_to_xla(function: str) -> Workload:
        workload = replace(_call("sum.mlir", function, "4xi32=1,2,3,4", "4xi32=10"), reference=xla)
        return judge.expecting(workload, xla.results(workload), xla.name)

    return Twins(
        held_to_xla("sum"),
        held_to_xla("miscomputed"),
        f"a result that differs from {xla.name}'s, where one op was changed",
        lambda found: (
            (found.kind, found.details.get("against")) == ("wrong-result", "reference")
            and not found.details.get("may_be_benign")
        ),
    ).prove(lanes["plain"])


def _holds(lanes: Lanes) -> Proof:
    """No program can plant a race in the scheduler, so this has only the correct twin."""
    lane = lanes["plain"].replace(holds=EVERY_SITE)
    ran = run(_strided(1), lane, trials=_HELD_TRIALS).or_raise()
    if at_first := ran.result.findings:  # now and then, holds meet a real race of IREE's
        ran = run(_strided(1), lane, trials=_HELD_TRIALS, seed=_HELD_TRIALS).or_raise()
    if ran.result.failures:
        return false_alarm(ran.result.findings)
    if not (held := ran.tally.sites[0]):
        return Proof("missed", f"No thread was held in {count(ran.tally.trials, 'trial')}.")
    detail = (
        f"Threads were held at {count(held, 'site')} of the scheduler, and a correct program "
        "passed. That is all: no race was planted for them to find."
    )
    if at_first:
        detail += f" An earlier try met a {at_first[0].kind}, which may be a race of IREE's own."
    return Proof("works", detail, tuple(at_first))


DETECTORS = (
    Detector("crash", _crash),
    Detector("stack-overflow", _stack_overflow),
    Detector("deadlock", _deadlock),
    Detector("stacks", _stacks),
    Detector("endless-loop", _endless_loop),
    Detector("memory-limit", _memory_limit),
    Detector("out-of-bounds", _out_of_bounds),
    Detector("allocator", _allocator),
    Detector("race", _race),
    Detector("chaos", _chaos),
    Detector("reference", _reference),
    Detector("holds", _holds),
)
