import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
import safetensors.numpy
from ireeharness.models.gpt2 import batches, checkpoint, model, sums
from ireeharness.models.gpt2.config import Config
from ireeharness.models.gpt2.tokenizer import Tokenizer

from ireeharness.errors import UsageError
from ireeharness.frontends import builtins
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Call
from ireeharness.workload.spec import BuiltinOptions

SMALL = Config(vocab_size=256, n_positions=64, n_embd=32, n_layer=2, n_head=2)


def tiny(**options):
    return builtins.load("gpt2-tiny", BuiltinOptions(**options))


@pytest.fixture
def folder(tmp_path):
    origin = checkpoint.untrained(SMALL, 0)
    checkpoint.save(origin, safetensors.numpy.load_file(origin.weights), tmp_path / "a model")
    return tmp_path / "a model"


def test_the_default_learns_its_sentence_and_saves_it(cli, tmp_path):
    ran = cli("run", "--save=out")
    before, after = (line for line in ran.stdout.splitlines() if " -> " in line)
    assert ran.status == 0
    assert "Pepper" not in before
    assert after.endswith("'e is Pepper, the other is Quill.'")
    assert len(ran.lane["losses"]) < 50

    saved = checkpoint.read(tmp_path / "out")
    weights = safetensors.numpy.load_file(saved.weights)
    weights = {name.removeprefix(saved.prefix): jax.numpy.array(w) for name, w in weights.items()}
    text, target, length = (value.array for value in tiny(brief=True).calls[0].inputs)
    loss = jax.jit(model.loss, static_argnums=0)
    assert loss(saved.config, weights, model.embed(weights, text), target, length) < 0.011


@pytest.mark.parametrize(
    "driver", ["local-sync", "local-task", pytest.param("vmvx", marks=pytest.mark.gate)]
)
def test_every_driver_agrees_with_jax(driver):
    workload = tiny(steps=5)
    results = run_lane(workload, Lane(driver=driver), Limits()).trial.results
    expected = workload.reference.results(workload)
    assert results.keys() == expected.keys()
    for call, values in expected.items():
        for got, due in zip(results[call], values, strict=True):
            np.testing.assert_allclose(got.array, due.array, rtol=0, atol=1e-4)


def test_decoding_from_the_cache_equals_encoding_afresh():
    workload, prompt = tiny(steps=1), list(b"cats")
    calls = (Call("encode", batches.prompt(prompt, 1, 64)), *[Call("decode")] * 3)
    stepwise = run_lane(replace(workload, calls=calls), Lane(), Limits()).trial.results
    prompt += [int(stepwise[call][0].array[0]) for call in range(3)]
    calls = (Call("encode", batches.prompt(prompt, 1, 64)),)
    whole = run_lane(replace(workload, calls=calls), Lane(), Limits()).trial.results
    np.testing.assert_allclose(stepwise[3][1].array, whole[0][1].array, atol=1e-5)


def test_text_seed_and_rate_need_no_other_program():
    first, second = tiny(), tiny(text="Ünïcode works too.", seed=7, learning_rate=0.01)
    assert first.program == second.program
    assert not set(first.parameters) & set(second.parameters)


def test_a_warm_load_imports_nothing_heavy():
    tiny()
    code = (
        "import sys; from ireeharness.frontends.load import load; load();"
        "sys.exit(' '.join({'jax', 'ml_dtypes', 'huggingface_hub'} & set(sys.modules)) or 0)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_blocked_sums_and_the_scattered_gradient_change_no_value():
    random = np.random.default_rng(0)
    shapes = {"prime": (521, 128), "even": (128, 768), "bias": (7,)}
    weights, gradients = (
        {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        for _ in range(2)
    )
    adafactor = optax.adafactor(0.1)
    arguments = gradients, adafactor.init(weights), weights
    blocked = jax.jit(lambda *given: sums.in_blocks(adafactor.update, *given))
    assert "optimization_barrier" in blocked.lower(*arguments).as_text()
    pairs = [(blocked(*arguments), jax.jit(adafactor.update)(*arguments))]

    config = Config(vocab_size=8, n_positions=4, n_embd=4, n_layer=1, n_head=2)
    weights = safetensors.numpy.load_file(checkpoint.untrained(config, 0).weights)
    text, *rest = (value.array for value in batches.training([1, 2, 1, 5], 1, 4))
    ours = jax.jit(lambda w: model.loss_and_gradients(config, w, text, *rest)[1])
    plain = jax.jit(jax.grad(lambda w: model.loss(config, w, model.embed(w, text), *rest)))
    pairs.append((ours(weights), plain(weights)))
    for got, due in pairs:
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-6), got, due)


def test_rows_hold_each_prediction_of_the_text():
    text, target, length = (value.array.tolist() for value in batches.training(range(1, 7), 3, 3))
    assert text == [[1, 2, 3], [4, 5, 0], [1, 2, 3]]
    assert target == [[2, 3, 4], [5, 6, 0], [2, 3, 4]]
    assert length == [3, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": " \n"}, "is empty"),
        ({"text": "a"}, "single token"),
        ({"text": "a" * 66}, "--batch 2"),
        ({"text": "a" * 2**21}, "limit is 1,048,576"),
        ({"text": "bad \udcff"}, "UTF-8"),
        ({"batch": 0}, "from 1 to 256"),
        ({"sequence_length": 10**9}, "from 2 to 1,024"),
        ({"learning_rate": float("nan")}, "learning rate"),
        ({"params": {"depth": "3"}}, "no parameter `depth`"),
        ({"params": {"width": "33"}}, "must divide"),
        ({"params": {"width": "2048", "layers": "48"}}, "the limit is"),
        ({"model": "/no/such/folder"}, "no folder"),
        ({"model": __file__}, "is a file"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(UsageError, match=message):
        tiny(**options)


def _cut(path):
    os.truncate(path, path.stat().st_size // 2)


def _edit(**changes):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", os.remove, "No such file"),
        ("config.json", _cut, "truncated"),
        ("config.json", _edit(model_type="bert"), "'bert'"),
        ("config.json", _edit(n_embd=64), r"calls for floats of shape \[256, 64\]"),
        ("config.json", _edit(n_layer=3), r"no `h\.2"),
        ("model.safetensors", os.remove, "has no model.safetensors"),
        ("model.safetensors", _cut, "cut short"),
        ("model.safetensors", lambda path: path.write_text("a pointer"), "not a safetensors"),
        ("tokenizer.json", os.remove, "no tokenizer"),
        ("tokenizer.json", _cut, "Cannot read the tokenizer"),
    ],
)
def test_a_damaged_folder_is_named(folder, name, damage, message):
    damage(folder / name)
    with pytest.raises(UsageError, match=message):
        builtins.load("gpt2", BuiltinOptions(model=str(folder)))


def test_half_precision_shards_become_one_f32_file(folder):
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    for shard in range(2):
        part = {name: weights[name].astype(np.float16) for name in list(weights)[shard::2]}
        safetensors.numpy.save_file(part, folder / f"model-0000{shard}-of-00002.safetensors")
    converted = safetensors.numpy.load_file(checkpoint.read(folder).weights)["wte.weight"]
    assert converted.dtype == np.float32
    np.testing.assert_allclose(converted, weights["transformer.wte.weight"], atol=1e-3)


def test_a_saved_byte_tokenizer_gives_bytes(folder):
    assert Tokenizer(folder).encode("Ünï 猫") == list("Ünï 猫".encode())
    assert Tokenizer(folder).decode(list("Ünï 猫".encode())) == "Ünï 猫"


def test_saving_one_file_replaces_nothing_else(folder, tmp_path):
    origin = checkpoint.untrained(SMALL, 0)
    weights = safetensors.numpy.load_file(origin.weights)
    (folder / "config.json").write_text("mine")
    checkpoint.save(origin, weights, folder / "model.safetensors")
    assert (folder / "config.json").read_text() == "mine"
    shutil.rmtree(folder)
    checkpoint.save(origin, weights, tmp_path / "x.safetensors")
    assert [path.name for path in tmp_path.iterdir()] == ["x.safetensors"]
    with pytest.raises(UsageError, match="Cannot save"):
        checkpoint.save(origin, weights, tmp_path / "x.safetensors" / "below a file")


def test_no_network_is_named(cli, tmp_path):
    with socket.socket() as ours:  # bound and not listening, so it refuses every connection
        ours.bind(("127.0.0.1", 0))
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{ours.getsockname()[1]}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "IREEHARNESS_CACHE": str(tmp_path / "cache"),
            "no_proxy": "127.0.0.1",
        }
        ran = cli("run", "gpt2", env=env)
    assert ran.status == 125
    assert "Cannot download" in ran.text
