"""The table, against imagined faults whose every experiment has a known outcome."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ireeharness.commands.triage import advice
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Facts, Observation
from ireeharness.commands.triage.investigation import Investigation
from ireeharness.commands.triage.rules import decide
from ireeharness.diagnostics.accesses import sides
from ireeharness.diagnostics.logs.faults import parse
from ireeharness.results import Finding, Lane, Limits
from ireeharness.trials import memory
from ireeharness.workload import Workload

PASS, UNCLEAR, SKIP = Observation("pass"), Observation("unclear"), Observation("skip")
CHECKED = Observation("pass", checked_kernels=True)
CLEAN_KERNELS = {X.ASAN_SYNC: CHECKED, X.TSAN_SYNC: CHECKED, X.TSAN_TASK: CHECKED}


def finding(kind, site="unknown", **details):
    return Finding(kind=kind, message="", signature=kind, site=site, details=details)


def failing(fault, same=False):
    return Observation("fail", (fault,), same)


def decision(symptom, world, driver="local-task", **facts):
    """Experiments that the world does not mention cannot be run."""
    world = {X.TASK: failing(symptom), **world}
    facts = Facts(symptom, Lane(driver=driver), seen := {}, **facts)
    while isinstance(step := decide(facts), X):
        assert step not in seen
        seen[step] = world.get(step, SKIP)
    return step


def verdict(*arguments, **how):
    step = decision(*arguments, **how)
    return step.rule.layer, step.rule.kind or step.cause.kind


WRONG, HANG = finding("wrong-result"), finding("hang", "runtime", stopped="idle")
CRASH, ERROR = finding("crash"), finding("error", "runtime")
BREACH = finding("error", "scheduler", contract="dropped")
IN_RUNTIME = finding("crash", "runtime")
RACE = failing(finding("race", "kernel", between="workgroups"))
NO_BARRIER = failing(finding("race", "kernel", between="dispatches", barrier="absent"))
OVERRUN = failing(finding("out-of-bounds", "kernel"))
HELD = {X.HOLDS: failing(WRONG), X.SYNC: UNCLEAR}
EVERYWHERE = {X.SYNC: failing(WRONG, True), X.VMVX: failing(WRONG, True)}
UNMOVED = dict.fromkeys([X.SYNC, X.VMVX, X.OTHER_RUNTIME], failing(ERROR))

WORLDS = {
    "only on local-task, but the kernels race": (
        WRONG, {X.SYNC: PASS, X.TSAN_SYNC: RACE}, "kernel", "race"),
    "only on local-task, but a barrier is missing": (
        WRONG, {X.SYNC: PASS, **CLEAN_KERNELS, X.TSAN_TASK: NO_BARRIER}, "compiler", "race"),
    "only on local-task, but a larger stack helps": (
        CRASH, {X.SYNC: PASS, **CLEAN_KERNELS, X.LARGE_STACK: PASS}, "kernel", "stack-overflow"),
    "a larger stack passes by luck, where a hold makes it crash": (
        CRASH, {X.SYNC: PASS, **CLEAN_KERNELS, X.LARGE_STACK: PASS, X.HOLDS: failing(CRASH)},
        "scheduler", "crash"),
    "only on local-task, with kernels checked": (
        WRONG, {X.SYNC: PASS, **CLEAN_KERNELS}, "scheduler", "wrong-result"),
    "only on local-task, with kernels unchecked": (
        WRONG, {X.SYNC: PASS}, "undetermined", "wrong-result"),
    "a check that saw no kernel clears none": (
        WRONG, {X.SYNC: PASS, X.ASAN_SYNC: PASS, X.TSAN_SYNC: PASS},
        "undetermined", "wrong-result"),
    "a lucky pass clears nothing": (
        WRONG, {X.SYNC: UNCLEAR, **CLEAN_KERNELS}, "undetermined", "wrong-result"),
    "nor does it for a breach of contract": (
        BREACH, {X.SYNC: UNCLEAR, **CLEAN_KERNELS}, "undetermined", "error"),
    "a breach on local-task alone": (BREACH, {X.SYNC: PASS, **CLEAN_KERNELS}, "scheduler", "error"),
    "a hold brings it out, and the kernels are checked": (
        WRONG, {**HELD, **CLEAN_KERNELS}, "scheduler", "wrong-result"),
    "a hold brings it out, but the kernels are unchecked": (
        WRONG, HELD, "undetermined", "wrong-result"),
    "a hold brings out the kernels' own race": (
        WRONG, {**HELD, **CLEAN_KERNELS, X.TSAN_SYNC: RACE}, "kernel", "race"),
    "a hold brings out a missing barrier": (
        WRONG, {**HELD, **CLEAN_KERNELS, X.TSAN_TASK: NO_BARRIER}, "compiler", "race"),
    "it persists without any native kernel": (
        HANG, {X.SYNC: PASS, X.BARE_SCHEDULER: failing(HANG)}, "scheduler", "hang"),
    "a race cannot put every thread to sleep": (
        HANG, {X.SYNC: PASS, X.TSAN_SYNC: RACE, X.BARE_SCHEDULER: failing(HANG)},
        "scheduler", "hang"),
    "no kernel was running": (
        finding("crash", "scheduler", kernel_running=0), {X.SYNC: PASS}, "scheduler", "crash"),
    "a crash in a kernel that passes its checks": (
        finding("crash", "kernel"), {X.SYNC: PASS, **CLEAN_KERNELS}, "kernel", "crash"),
    "an overrun comes before agreeing backends": (
        WRONG, {**EVERYWHERE, X.ASAN_SYNC: OVERRUN}, "kernel", "out-of-bounds"),
    "every backend alike, despite a harmless race": (
        WRONG, {**EVERYWHERE, X.TSAN_SYNC: RACE}, "compiler", "wrong-result"),
    "every backend, each in its own way": (
        WRONG, {**EVERYWHERE, X.VMVX: failing(WRONG)}, "compiler", "wrong-result"),
    "the same module is right without a flag for the runtime": (
        WRONG, {**EVERYWHERE, X.NO_RUN_FLAGS: PASS}, "undetermined", "wrong-result"),
    "an error that needs a flag for the runtime": (
        ERROR, {**UNMOVED, X.NO_RUN_FLAGS: PASS, X.FRAMEWORK: PASS}, "runtime", "error"),
    "an error on inputs that the framework takes": (
        ERROR, {**UNMOVED, X.FRAMEWORK: PASS}, "compiler", "error"),
    "an error on calls that the reference runs": (
        ERROR, {**UNMOVED, X.RUNS_OUTSIDE: PASS}, "compiler", "error"),
    "an error that goes with the narrowing of f64": (
        ERROR, {**UNMOVED, X.KEEP_64_BITS: PASS}, "compiler", "error"),
    "the expected output is the wrong one": (
        WRONG, {**EVERYWHERE, X.REFERENCE: PASS}, "input", "wrong-result"),
    "it follows the runtime": (
        ERROR, {X.SYNC: failing(ERROR), X.OTHER_RUNTIME: PASS}, "runtime", "error"),
    "a crash in the runtime, with kernels that may have wrecked its heap": (
        IN_RUNTIME, {X.SYNC: failing(IN_RUNTIME), X.OTHER_RUNTIME: PASS}, "undetermined", "crash"),
    "a crash in the runtime on every backend": (
        IN_RUNTIME, dict.fromkeys([X.SYNC, X.VMVX], failing(IN_RUNTIME)), "runtime", "crash"),
    "a crash in another library": (finding("crash", "program"), {}, "undetermined", "crash"),
    "a compiler that is given too little memory": (
        finding("memory-limit", "compiler", limit=1 << 27), {}, "input", "memory-limit"),
    "a compiler that runs away": (
        finding("memory-limit", "compiler", limit=1 << 34), {}, "compiler", "memory-limit"),
    "an error that nothing moves": (
        ERROR, {X.SYNC: failing(ERROR), X.VMVX: failing(ERROR)}, "undetermined", "error"),
    "one buffer for two arguments": (
        WRONG, {X.SEPARATE_BUFFERS: PASS, X.TSAN_SYNC: RACE}, "input", "wrong-result"),
    "a second module": (
        WRONG, {X.SYNC: failing(WRONG), X.ONE_MODULE: PASS}, "runtime", "wrong-result"),
}  # fmt: skip


@pytest.mark.parametrize("rare", [False, True])
@pytest.mark.parametrize("name", WORLDS)
def test_verdicts(name, rare):
    symptom, world, *expected = WORLDS[name]
    assert list(verdict(symptom, world, rare=rare)) == expected


@pytest.mark.parametrize(
    ("its_compiler", "its_runtime", "layer"),
    [
        (SKIP, SKIP, "undetermined"),
        (PASS, SKIP, "compiler"),
        (SKIP, failing(ERROR), "compiler"),
        (failing(ERROR), SKIP, "runtime"),
        (failing(ERROR), failing(ERROR), "undetermined"),
        (failing(CRASH), failing(CRASH), "undetermined"),
    ],
)
def test_a_release_that_passes_places_it_only_if_a_half_of_it_can_be_tried(
    its_compiler, its_runtime, layer
):
    halves = {X.OTHER_COMPILER: its_compiler, X.RUNTIME_OF_OTHER: its_runtime}
    world = {**UNMOVED, **halves, X.OTHER_RELEASE: PASS, X.RUNS_OUTSIDE: PASS}
    assert verdict(ERROR, world, has_later_release=True)[0] == layer


@settings(max_examples=300)
@given(st.sampled_from([WRONG, CRASH, ERROR]), st.data())
def test_a_summary_claims_only_what_was_varied(symptom, data):
    outcomes = st.sampled_from([SKIP, SKIP, failing(symptom), failing(symptom, True), PASS])
    varied = (X.VMVX, X.GENERIC_CPU, X.HOST_CPU, X.OTHER_RUNTIME, X.OTHER_RELEASE, X.FRAMEWORK)
    world = {X.SYNC: failing(symptom, True), **{x: data.draw(outcomes) for x in varied}}
    summary = decision(symptom, world).summary
    assert "every" not in summary.lower()
    claims = {
        "two CPUs": (X.GENERIC_CPU, X.HOST_CPU),
        "both backends": (X.VMVX,),
        "and on another release's runtime": (X.OTHER_RUNTIME,),
    }
    for words, experiments in claims.items():
        assert words not in summary or any(world[x].status == "fail" for x in experiments)


def test_two_backends_that_are_wrong_only_now_and_then_say_nothing_of_the_compiler():
    def summary(by_chance):
        wrong = Observation("fail", (WRONG,), by_chance=by_chance)
        return decision(WRONG, {X.SYNC: wrong, X.VMVX: wrong}).summary

    assert "both wrong" in summary(by_chance=False)
    assert "both wrong" not in summary(by_chance=True)


def test_one_cpu_is_not_called_two():
    alike = failing(WRONG, True)
    world = {X.SYNC: alike, X.OTHER_RUNTIME: alike}
    one, two = decision(WRONG, world), decision(WRONG, {**world, X.HOST_CPU: alike})
    assert (one.rule.layer, two.rule.layer) == ("compiler", "compiler")
    assert ("two CPUs" in one.summary, "two CPUs" in two.summary) == (False, True)
    assert verdict(WRONG, world, has_source=False)[0] == "undetermined"


@pytest.mark.parametrize("symptom", [WRONG, HANG, CRASH, ERROR])
def test_tsan_is_advised_only_for_a_fault_that_may_need_threads(symptom):
    study = Investigation(Workload("w", Path("w.mlir"), ()), Limits(), 0, {}, Lane())

    def advised(on_sync):
        return advice.next_step(study, Facts(symptom, Lane(), {X.SYNC: on_sync}), "undetermined")

    assert "TSan" not in advised(failing(symptom))
    assert "TSan" in advised(PASS) or symptom is ERROR


def test_vmvx_is_no_oracle():
    assert verdict(WRONG, {X.SYNC: failing(WRONG), X.NATIVE: PASS}, "vmvx")[0] == "vmvx"


def test_a_gpu_s_fault_is_not_put_on_the_cpu_s_layers():
    assert (
        verdict(WRONG, {X.SYNC: PASS, X.TASK: PASS, **CLEAN_KERNELS}, "cuda")[0] == "undetermined"
    )


@settings(max_examples=1000)
@given(st.sampled_from([WRONG, HANG, CRASH, ERROR, BREACH]), st.booleans(), st.data())
def test_the_scheduler_is_never_blamed_while_local_sync_fails_or_is_unproven(symptom, rare, data):
    """A hold that brings the fault out is proof enough, unless local-sync has the fault too."""
    outcomes = st.sampled_from([PASS, CHECKED, UNCLEAR, SKIP, failing(symptom), RACE, OVERRUN])
    world = {experiment: data.draw(outcomes) for experiment in X}
    if verdict(symptom, world, rare=rare)[0] == "scheduler" and world[X.SYNC].status != "pass":
        assert world[X.HOLDS].status == "fail"
        assert world[X.SYNC] != failing(symptom)


def test_a_sanitizer_s_race_is_put_on_neither_side():
    log = (Path(__file__).parents[1] / "logs/fixtures/recorded/gcc-tsan-races.log").read_text()
    race = next(found for found in parse(log) if len(sides(found)) == 2)
    assert "{sides}" in decision(race.replace(site="scheduler"), {}).rule.because


@given(st.sampled_from([WRONG, HANG, CRASH, ERROR]), st.sampled_from([SKIP, UNCLEAR]))
def test_without_evidence_there_is_no_verdict(symptom, nothing):
    assert verdict(symptom, dict.fromkeys(X, nothing))[0] == "undetermined"


MIB = 1 << 20


def test_growth_is_told_from_warming_up_and_from_a_single_jump():
    assert memory.growth_per_round([step * MIB for step in range(100)]) == pytest.approx(
        MIB, rel=0.1
    )
    assert not memory.growth_per_round([min(step, 30) * MIB for step in range(100)])
    assert not memory.growth_per_round([(step > 70) * 50 * MIB for step in range(100)])
    assert not memory.growth_per_round([(step % 7) * 50 * MIB for step in range(100)])


def test_a_peak_counts_against_the_program_s_own_needs():
    assert memory.outgrows(200 * MIB, 50 * MIB)
    assert not memory.outgrows(1500 * MIB, 1000 * MIB)


def test_a_runtime_that_lacks_a_check_does_not_convict_the_one_that_has_it():
    world = {X.SYNC: failing(ERROR), X.OTHER_RUNTIME: PASS}
    assert verdict(ERROR, world)[0] == "runtime"
    assert verdict(ERROR, world, unjudged_results=True)[0] == "undetermined"


def test_inputs_that_are_refused_or_in_doubt_come_before_the_kernels():
    world = {X.ASAN_SYNC: OVERRUN}
    assert verdict(CRASH, world)[0] == "kernel"
    assert verdict(CRASH, {**world, X.FRAMEWORK: Observation("fail")})[0] == "input"
    assert verdict(CRASH, world, doubtful_inputs=True)[0] == "undetermined"
