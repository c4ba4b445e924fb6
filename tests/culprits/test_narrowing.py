"""The search for an op, on made-up programs of integers that a few lines of Python can run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ireeharness.culprits.ops import errors, spacing, watching
from ireeharness.culprits.ops.narrowing import Goal, Narrowing
from ireeharness.culprits.ops.outline import Function, Step, Type
from ireeharness.culprits.ops.program import Program
from ireeharness.culprits.ops.runners import Party
from ireeharness.culprits.ops.watching import Subject
from ireeharness.culprits.ops.wrong import WrongValue
from ireeharness.results import Lane
from ireeharness.results.report import Place
from ireeharness.workload import Call, Value, Workload

TENSOR = Type("i64", (2,), is_tensor=True)


@st.composite
def functions(draw):
    """Value 0 is the argument. Each op adds up its operands and 1, so every error gets through."""
    steps = []
    for at in range(draw(st.integers(1, 24))):
        operands = draw(st.sets(st.integers(0, at), min_size=1, max_size=2))
        steps.append(Step(Place("add", f"line:{at}"), "computes", tuple(operands), (at + 1,)))
    return Function("main", 1, tuple(steps), (len(steps),), (TENSOR,) * (len(steps) + 1))


@dataclass(frozen=True)
class MadeUp:
    """Stands in for a `Program`. An edit is kept under a path that is never opened."""

    functions: dict
    edits: dict

    def called(self, call):
        return self.functions["main"]

    def edited(self, edits, alone=False, locations=True):
        (edit,) = edits
        self.edits[path := Path(str(len(self.edits)))] = self.functions["main"], edit
        return path

    @classmethod
    def of_edit(cls, edits, path):
        function, edit = edits[path]
        kept = [function.steps[at] for at in edit.steps]
        old = [*edit.take, *(step.results[0] for step in kept)]
        steps = tuple(
            step._replace(
                operands=tuple(map(old.index, step.operands)), results=(len(edit.take) + at,)
            )
            for at, step in enumerate(kept)
        )
        given = tuple(map(old.index, edit.give))
        return cls(
            {"main": Function("main", len(edit.take), steps, given, (TENSOR,) * len(old))}, edits
        )


def runner(edits, is_wrong):
    """`is_wrong` is given a step, the steps that run, and those whose results are returned."""

    def run(workload):
        function, edit = edits[workload.program]
        steps = [function.steps[at] for at in edit.steps or range(len(function.steps))]
        kept = {step.place.source for step in steps}
        shown = {step.place.source for step in steps if step.results[0] in edit.give}
        results = {}
        for index, call in enumerate(workload.calls):
            taken, made = {n: v.array for n, v in zip(edit.take, call.inputs, strict=True)}, {}
            for step in steps:
                total = 1 + sum((made | taken)[n] for n in step.operands)
                made[step.results[0]] = total + is_wrong(step.place.source, kept, shown)
            results[index] = [Value((taken | made)[n], "i64") for n in edit.give]
        return results

    return run


def narrow(function, is_wrong, room):
    edits, given = {}, Value(np.array([1, 1]), "i64")
    workload = Workload("made-up", Path("whole"), (Call("main", (given,)),))
    subject = Subject(workload, Lane(), MadeUp({"main": function}, edits), (0,))
    sound = runner(edits, lambda *_: False)
    narrowing = Narrowing(WrongValue(runner(edits, is_wrong), Party("a judge", sound), False))
    right = subject.watch({}, sound).values[0][function.returned[0]]
    wrong = subject.watch({}, narrowing.question.run).values[0][function.returned[0]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(watching, "MOST_VALUES", room)
        patch.setattr(Program, "of", lambda cut, _: MadeUp.of_edit(edits, cut.program))
        narrowing.start(subject, Goal(function.returned, right, wrong))
    return narrowing


def live(function):
    return [function.steps[at] for at in function.cone(function.returned).steps]


@settings(max_examples=60)
@given(functions(), st.data(), st.sampled_from([1, 3, 100]))
def test_the_one_wrong_op_is_named_however_few_values_fit(function, data, room):
    guilty = data.draw(st.sampled_from(live(function))).place
    narrowing = narrow(function, lambda source, *_: source == guilty.source, room)
    assert narrowing.blame.places == [guilty]


@settings(max_examples=30)
@given(functions())
def test_a_sound_program_has_no_wrong_op(function):
    assert narrow(function, lambda *_: False, 100).blame is None


@settings(max_examples=60)
@given(functions(), st.data())
def test_a_fault_that_needs_two_ops_fused_gets_both(function, data):
    user = data.draw(st.sampled_from(live(function)))
    if not (maker := function.maker(max(user.operands))):
        return

    def is_wrong(source, kept, shown):
        return source == user.place.source and maker.place.source in kept - shown

    narrowing = narrow(function, is_wrong, 100)
    assert narrowing.hidden
    assert narrowing.blame.places == [maker.place, user.place]


@settings(max_examples=60)
@given(functions(), st.data(), st.booleans())
def test_an_op_that_only_our_edit_makes_wrong_is_not_named(function, data, needs_fusion):
    guilty, innocent = (data.draw(st.sampled_from(live(function))) for _ in range(2))
    maker = function.maker(max(guilty.operands)) if needs_fusion else None

    def is_wrong(source, kept, shown):
        if source == guilty.place.source:
            return not maker or maker.place.source in kept - shown
        return 10**9 * (source == innocent.place.source and len(shown) > 1)

    assert narrow(function, is_wrong, 100).blame.places.count(guilty.place) == 1


def blame_among_floats(copy_strays, sign_is_wrong, cleared=()):
    """The sign of a copy, whose second element is all but zero. Where the copy strays, the one
    that is returned is on the other side of zero than the one that is used.
    """
    steps = (
        Step(Place("copy", "line:0"), "computes", (0,), (1,)),
        Step(Place("sign", "line:1"), "computes", (1,), (2,)),
    )
    function, edits = Function("main", 1, steps, (2,), (Type("f32", (5,), True),) * 3), {}
    other_side = np.float32([1, -1, 1, 1, 1])

    def runner(strays, is_wrong):
        def results(edit, call):
            taken = {n: v.array for n, v in zip(edit.take, call.inputs, strict=True)}
            sign = np.sign(taken.get(1, taken.get(0))) * (other_side if is_wrong else 1)
            made = {1: taken.get(0, 0) * (other_side if strays else 1), 2: sign}
            return [Value.of(made[n]) for n in edit.give]

        return lambda w: {i: results(edits[w.program][1], call) for i, call in enumerate(w.calls)}

    call = Call("main", (Value.of(np.float32([1, 1e-9, 2, 3, 4])),))
    program = MadeUp({"main": function}, edits)
    subject = Subject(Workload("made-up", Path("whole"), (call,)), Lane(), program, (0,))
    question = WrongValue(runner(copy_strays, sign_is_wrong), Party("", runner(0, 0)), False)
    return question.blame(subject.watch({"main": [1]}, question.run), Goal((2,), cleared=cleared))


def test_an_op_is_not_blamed_for_an_operand_that_was_computed_twice():
    assert blame_among_floats(copy_strays=True, sign_is_wrong=False) is None


def test_an_op_that_is_wrong_by_itself_is_blamed_even_for_an_operand_near_zero():
    assert blame_among_floats(copy_strays=False, sign_is_wrong=True).value == 2


def test_a_value_that_was_cleared_is_not_blamed_later():
    assert blame_among_floats(copy_strays=False, sign_is_wrong=True, cleared=(2,)) is None


def test_a_faint_error_of_an_op_by_itself_comes_before_a_plain_one_that_needs_our_edit():
    steps = tuple(Step(Place("scale", f"line:{n}"), "computes", (n,), (n + 1,)) for n in (0, 1))
    function, edits = Function("main", 1, steps, (2,), (Type("f32", (1,), True),) * 3), {}

    def runner(is_faulty):
        def results(edit, call):
            taken = {n: v.array for n, v in zip(edit.take, call.inputs, strict=True)}
            first = taken.get(0, 0) * (2 + (is_faulty and len(edit.give) > 1))
            made = {1: first, 2: taken.get(1, first) * np.float32(1e-9 * (1 + is_faulty))}
            return [Value.of(made[n]) for n in edit.give]

        return lambda w: {i: results(edits[w.program][1], call) for i, call in enumerate(w.calls)}

    workload = Workload("made-up", Path("whole"), (Call("main", (Value.of(np.float32([1])),)),))
    subject = Subject(workload, Lane(), MadeUp({"main": function}, edits), (0,))
    question = WrongValue(runner(True), Party("", runner(False)), False)
    assert question.blame(subject.watch({"main": [1]}, question.run), Goal((2,))).value == 2


@given(functions(), st.data(), st.integers(1, 30), st.integers(100, 1000))
def test_the_watched_values_keep_to_their_limits(function, data, most, room):
    sizes = {value: data.draw(st.integers(1, 100)) for value in function.watchable}
    chosen = spacing.choose(function, sizes, (), most, room)
    assert 0 < len(chosen) <= most
    assert sum(sizes[value] for value in chosen) <= room
    if len(sizes) <= most and sum(sizes.values()) <= room:
        assert chosen == list(sizes)


def residual_blocks(blocks, length, kind=TENSOR):
    """Each is a chain of ops, whose last also uses the block's input."""
    steps = [
        Step(Place("add", None), "computes", (at, at + 1 - length)[: 1 + ends], (at + 1,))
        for at in range(blocks * length)
        for ends in [(at + 1) % length == 0]
    ]
    return Function("main", 1, tuple(steps), (len(steps),), (kind,) * (len(steps) + 1))


def test_no_piece_runs_through_many_residual_blocks():
    function = residual_blocks(100, 23)
    sizes = {value: 10**6 if value % 5 == 0 else 1 for value in function.watchable}
    chosen = spacing.choose(function, sizes, (), 200, 10**7)
    pieces = [function.cone([value], set(chosen)).steps for value in (*chosen, *function.returned)]
    assert max(map(len, pieces)) <= 3 * 23


def test_few_scalars_are_watched_at_once():
    function = residual_blocks(10, 10, Type("f32", (), is_tensor=True))
    assert (
        8 <= len(spacing.choose(function, dict.fromkeys(function.watchable, 4), (), 700, 1e6)) <= 16
    )


@given(functions(), st.data())
def test_a_cone_has_all_that_its_steps_use(function, data):
    known = data.draw(st.sets(st.integers(0, len(function.steps))))
    cone = function.cone(function.returned, known)
    made = {value for at in cone.steps for value in function.steps[at].results}
    used = {value for at in cone.steps for value in function.steps[at].uses}
    assert used <= made | set(cone.edge)
    assert set(cone.edge) <= used & {0, *known}
    assert made - used == set(function.returned)


@given(st.integers(0, 99), st.sampled_from([1e-20, 1e-6, 1, 1e20]))
def test_an_error_goes_by_the_tensors_own_sizes(seed, scale):
    right = (np.random.default_rng(seed).standard_normal(64) * scale).astype("f")
    rounded, wrong = right * np.float32(1 + 1e-6), right.copy()
    wrong[np.abs(right).argmax()] *= 1.01
    assert errors.measure(Value.of(rounded), Value.of(right)).wrong == 0
    assert errors.measure(Value.of(wrong), Value.of(right)).wrong == 1


def test_a_zero_is_blurred_only_among_sums_that_have_cancelled():
    mask, gradient = np.float32([0, -1e9, -1e9, 0]), np.float32([0, 1e-9, 1, 2, 3])
    assert (errors.blur(Value.of(mask), 0).array[[0, 3]] == 0).all()
    assert 1e-9 < abs(errors.blur(Value.of(gradient), 0).array[0]) < 1e-5


def test_an_op_may_be_as_far_off_as_slightly_other_operands_put_it():
    actual, right, nearby = (Value.of(np.float32([n])) for n in (1.1, 1.0, 0.9))
    assert errors.measure(actual, right).wrong
    assert not errors.measure(actual, right, [nearby]).wrong
