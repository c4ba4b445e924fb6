from dataclasses import replace

import pytest

from ireeharness.errors import UsageError
from ireeharness.frontends import builtins
from ireeharness.frontends.load import load
from ireeharness.host import cache
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import SameAs
from ireeharness.workload.compare import compare
from ireeharness.workload.options import WorkloadOptions
from ireeharness.workload.spec import BuiltinOptions

SMALL = {"lstm-train": {}, "lstm-infer": {}, "scan-rng": {}, "big-buffer": {"elements": "5000"}}


def small(name):
    return builtins.load(name, BuiltinOptions(params=SMALL[name]))


@pytest.mark.gate
@pytest.mark.parametrize("name", SMALL)
def test_each_agrees_with_jax(name):
    workload = small(name)
    outcome, expected = run_lane(workload, Lane(), Limits()), workload.reference.results(workload)
    assert outcome.result.status == "pass"
    assert len(expected) == len(workload.calls)
    for call, values in expected.items():
        assert not any(map(compare, outcome.trial.results[call], values))


def test_the_lstm_learns_from_one_buffer():
    workload = small("lstm-train")
    losses = run_lane(workload, Lane(), Limits()).result.losses
    assert workload.calls[0].inputs[1] == SameAs(0)
    assert losses[-1] < 0.8 * losses[0]


def test_big_buffer_sees_a_copy_that_lands_in_the_wrong_place():
    workload = small("big-buffer")
    text = workload.program.read_text()
    start = text.index("func.func private @copy.main")
    faulty = text[:start] + text[start:].replace("[0:4999]", "[1:5000]", 1)
    assert faulty != text
    program = cache.store("tests", "faulty.mlir", faulty.encode())
    findings = run_lane(replace(workload, program=program), Lane(), Limits()).result.findings
    assert {finding.kind for finding in findings} == {"wrong-result"}


def test_a_sequence_of_170_gb_is_refused_with_the_figure(cli):
    sizes = ("sequence_length=650000", "batch=64", "hidden=256")
    ran = cli("run", "lstm-infer", "--memory-limit=16GB", *(f"--param={size}" for size in sizes))
    assert ran.finding["kind"] == "memory-limit"
    assert ran.finding["step"] == "before running"
    assert "170" in ran.text or "158.7" in ran.text


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lstm-train", {"text": "words"}, "takes no --text"),
        ("lstm-train", {"params": {"sequence_length": "1048576", "batch": "4096"}}, "the limit"),
        ("lstm-infer", {"params": {"hidden": "1.5"}}, "whole number"),
        ("scan-rng", {"params": {"width": "3"}}, "first_width"),
        ("big-buffer", {"params": {"elements": str(2**31)}}, "2,147,483,647"),
        ("nothing", {}, "gpt2-tiny"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(UsageError, match=message):
        load(name, WorkloadOptions(**options))


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", SMALL)
def test_each_passes_the_matrix(cli, name):
    ran = cli("matrix", name, *(f"--param={key}={value}" for key, value in SMALL[name].items()))
    assert ran.status == 0, ran.text
    assert all(lane["status"] == "pass" for lane in ran.report["lanes"] if lane["driver"] != "vmvx")


@pytest.mark.slow
def test_big_buffer_across_4_gib(cli):
    assert cli("run", "big-buffer").lane["status"] == "pass"
