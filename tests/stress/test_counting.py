"""Every seed counts once, and the odd one out is found, in whatever order the trials come."""

import contextlib
import math
from collections import Counter
from concurrent.futures import Future

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ireeharness.commands.stress import journal
from ireeharness.commands.stress.batches import BatchScheduler
from ireeharness.commands.stress.campaign import Campaign
from ireeharness.engines.base import Runner
from ireeharness.engines.select import prepare
from ireeharness.errors import UsageError
from ireeharness.results import Lane, Limits
from ireeharness.trials import judge, seeds
from ireeharness.trials.loop import TrialLoop
from ireeharness.trials.tally import Tally, Variant
from ireeharness.workload import Value

CAMPAIGN = Campaign(id="one", workload="x.mlir", lane=Lane())


def passed(numbers, digest=0, module="m"):
    variant = Variant(module=module, digest=digest, count=len(numbers), seed=numbers[0], steps=1)
    return Tally(seeds=((numbers.start, numbers.stop),), variants=(variant,))


class Scripted(Runner):
    def __init__(self, setting, answer):
        super().__init__(setting)
        self._answer = answer

    def _run(self, trial, last, on_call):
        trial.results[0] = [Value.of(np.array([self._answer(trial.seed)], np.int32))]


@pytest.fixture(scope="module")
def tally_of(scatter):
    setting = prepare(scatter(racy=False), Lane(), Limits())

    def run(answer, numbers):
        return sum(TrialLoop(Scripted(setting, answer)).run(numbers, math.inf), Tally())

    return run


def test_a_wrong_first_trial_is_the_odd_one_out(tally_of):
    tally = tally_of([9, 7, 7, 7].__getitem__, range(4))
    (finding,) = tally.findings
    assert (tally.failures, finding.seed, finding.count) == (1, 0, 1)
    assert "(9, expected 7)" in finding.message
    assert tally.example.outputs == ["1xi32=7"]


def test_the_majority_does_not_overrule_a_reference(scatter):
    held = judge.expecting(scatter(racy=False), {0: [Value.of(np.array([7], np.int32))]}, "XLA")
    runner = Scripted(prepare(held, Lane(), Limits()), [7, 9, 9, 9].__getitem__)
    (finding,) = sum(TrialLoop(runner).run(range(4), math.inf), Tally()).findings
    assert (finding.seed, finding.count, finding.details["against"]) == (1, 3, "reference")


def test_of_two_that_differ_it_takes_a_third_to_say_which_failed(tally_of):
    assert not tally_of([9, 7].__getitem__, range(2)).has_failed
    assert tally_of([9, 7, 7].__getitem__, range(3)).has_failed
    assert tally_of(int, range(5)).has_failed


@settings(max_examples=40)
@given(st.lists(st.integers(0, 3), min_size=2, max_size=40), st.data())
def test_shards_fail_as_often_as_one_run(tally_of, answers, data):
    cut = data.draw(st.integers(1, len(answers) - 1))
    parts = [tally_of(answers.__getitem__, r) for r in (range(cut, len(answers)), range(cut))]
    tally = parts[0] + parts[1]
    assert tally.failures == len(answers) - max(Counter(answers).values())
    assert sum(finding.count for finding in tally.findings) == tally.failures
    assert tally.checked().seeds == ((0, len(answers)),)


def test_a_tally_stays_small_when_every_wrong_result_is_new(tally_of):
    small, large = (tally_of(lambda s: -1 if s % 3 == 2 else s, range(n)) for n in (150, 900))
    assert (small.failures, large.failures) == (100, 600)
    assert len(msgspec.json.encode(large)) < 1.1 * len(msgspec.json.encode(small))


def test_modules_for_different_cpus_may_differ():
    assert (passed(range(9), 1, "avx2") + passed(range(9, 12), 2, "neon")).failures == 0
    assert (passed(range(9), 1, "avx2") + passed(range(9, 12), 2, "avx2")).failures == 3


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 6))), st.integers(0, 50))
def test_ranges_of_seeds_behave_as_sets(pieces, stop):
    pairs = [(start, start + length) for start, length in pieces]
    numbers = [n for pair in pairs for n in range(*pair)]
    if len(set(numbers)) < len(numbers):
        with pytest.raises(seeds.Overlap):
            seeds.join(pairs)
        return
    gaps = seeds.missing(range(5, stop), seeds.join(pairs))
    assert [n for gap in gaps for n in gap] == sorted(set(range(5, stop)) - set(numbers))


@given(st.integers(0, 300), st.integers(1, 20))
def test_shards_cover_the_seeds(trials, shards):
    whole = range(7, 7 + trials)
    assert [n for i in range(shards) for n in seeds.shard(whole, i + 1, shards)] == list(whole)


class Unreliable:
    """Runs a random first part of each batch, often none, and sometimes takes the harness down."""

    def __init__(self, random):
        self._random = random

    def room(self):
        return self._random.randint(1, 4)

    def submit(self, batch):
        if self._random.random() < 0.1:
            raise KeyboardInterrupt
        done = batch.seeds[: self._random.randint(0, len(batch.seeds))]
        future = Future()
        future.set_result(passed(done) if done else Tally())
        return future

    def result(self, future):
        return future.result()

    def stop(self, futures):
        return []


@settings(max_examples=30)
@given(st.integers(1, 500), st.randoms(use_true_random=True))
def test_lost_batches_and_torn_lines_are_run_again(tmp_path_factory, trials, random):
    path = tmp_path_factory.mktemp("journal") / "j"
    while True:
        with journal.opened(CAMPAIGN, path, resume=True) as book:
            scheduler = BatchScheduler(book, range(trials), None, False)
            with contextlib.suppress(KeyboardInterrupt):
                scheduler.run(Unreliable(random), lambda _: None)
        if scheduler.is_over:
            break
        text = path.read_bytes()
        path.write_bytes(text[: max(text.index(b"\n") + 1, len(text) - random.randint(0, 40))])
    assert journal.read(path).tally.seeds == scheduler.tally.seeds == ((0, trials),)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [lines[0], b"{nonsense\n", lines[2]], "Line 2 .* is damaged"),
        (lambda lines: [*lines, lines[1]], "trial 0 is there twice"),
        (lambda lines: [lines[0], lines[1].replace(b'"count":5', b'"count":6')], "do not add up"),
        (lambda lines: [lines[0].replace(b'"version":1', b'"version":9')], "version 9"),
        (lambda lines: [lines[0].replace(b'"one"', b'"two"')], "another campaign"),
        (lambda lines: [b"my notes\n", b"no end"], "not a journal"),
    ],
)
def test_a_damaged_journal_is_refused_and_left_as_it_is(tmp_path, damage, message):
    path = tmp_path / "j"
    with journal.opened(CAMPAIGN, path, resume=False) as book:
        book.add(passed(range(5)), 1.0)
        book.add(passed(range(5, 9)), 2.0)
    path.write_bytes(text := b"".join(damage(path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(UsageError, match=message), journal.opened(CAMPAIGN, path, resume=True):
        pass
    assert path.read_bytes() == text


def test_a_journal_has_one_writer_and_is_never_overwritten(tmp_path):
    path = tmp_path / "j"
    with journal.opened(CAMPAIGN, path, False), pytest.raises(UsageError, match="Another run"):
        journal.opened(CAMPAIGN, path, True).__enter__()
    with pytest.raises(UsageError, match="already there"):
        journal.opened(CAMPAIGN, path, False).__enter__()
