"""The real models. IREEHARNESS_TEST_TRANSFORMERS names a Python with torch and transformers."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ireeharness.models.gpt2 import hub
from ireeharness.models.gpt2.tokenizer import Tokenizer

from ireeharness.frontends import builtins
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload.compare import compare
from ireeharness.workload.spec import BuiltinOptions

pytestmark = [pytest.mark.network, pytest.mark.timeout(1800)]

JAX_LOSSES = [4.0865, 2.9416, 2.3354, 1.4923, 0.8115]


@pytest.mark.gate
def test_the_124m_model_learns_the_sentence_as_jax_does(cli):
    ran = cli("run", "gpt2", "--steps=5")
    assert ran.status == 0
    assert ran.lane["losses"] == pytest.approx(JAX_LOSSES, abs=1e-2)
    assert ran.stdout.count("-> ' Pepper, the other is Quill.'") == 1


@pytest.mark.slow
def test_the_drivers_agree_bitwise():
    workload = builtins.load("gpt2", BuiltinOptions(steps=5))
    sync, task = (
        run_lane(workload, Lane(driver=driver), Limits()).trial.results
        for driver in ("local-sync", "local-task")
    )
    assert len(sync) == len(task) == len(workload.calls)
    for call, values in sync.items():
        assert not any(compare(a, b, exact=True) for a, b in zip(values, task[call], strict=True))


@pytest.mark.slow
def test_distilgpt2_follows_jax():
    workload = builtins.load("gpt2", BuiltinOptions(model="distilgpt2", brief=True))
    ours, theirs = (
        run_lane(workload, Lane(), Limits()).result.losses,
        workload.reference.results(workload),
    )
    assert ours == pytest.approx([float(theirs[step][0].array) for step in range(3)], abs=1e-2)
    assert ours[2] < ours[0] - 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt2-tiny", "gpt2"])
def test_logits_match_transformers_before_and_after_saving(name, tmp_path):
    if not (python := os.environ.get("IREEHARNESS_TEST_TRANSFORMERS")):
        pytest.skip("IREEHARNESS_TEST_TRANSFORMERS does not name a Python with transformers")
    workload = builtins.load(name, BuiltinOptions(steps=2, read_state=True))
    results = run_lane(workload, Lane(), Limits()).trial.results
    workload.save(results, tmp_path)
    before, after = (i for i, call in enumerate(workload.calls) if call.function == "encode")
    padded, length = (value.array[0] for value in workload.calls[before].inputs)
    prompt = padded[:length].tolist()
    folders = {after: tmp_path} | ({before: hub.locate(None)} if name == "gpt2" else {})
    for call, folder in folders.items():
        script, out = Path(__file__).with_name("transformers_logits.py"), tmp_path / "theirs.npz"
        subprocess.run([python, script, folder, Tokenizer(folder).decode(prompt), out], check=True)
        with np.load(out) as theirs:
            assert theirs["tokens"].tolist() == prompt
            error = np.abs(results[call][1].array[0] - theirs["logits"]).max()
        print(f"{name}, call {call}: logits within {error:.1e}")
        assert error < 1e-3
