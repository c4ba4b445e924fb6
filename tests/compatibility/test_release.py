"""What each release stored or offered, in the folder named after its commit, still works."""

import importlib.metadata
import json
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from ireeharness import api
from ireeharness.commands.stress import campaign
from ireeharness.engines.chaos.perturbation import Chaos, Perturbation
from ireeharness.reports.json import render
from tests.compatibility.surface import surface

RELEASE = Path(__file__).with_name("9900441")
IREE = "--iree=3.14.0"


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)


def test_every_flag_key_and_parameter_is_still_there():
    now = surface()
    for part, entries in json.loads((RELEASE / "surface.json").read_text()).items():
        for name, words in entries.items():
            old, new = (text.replace(", ", ",").split() for text in (words, now[part][name]))
            assert set(old) <= set(new), name
            if part == "signatures":
                positional = [word for word in old if word[0] != "*"]
                assert new[: len(positional)] == positional, name
                assert all("=" in word for word in set(new) - set(old)), name


def without_new_keys(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in now.keys() & then.keys()}
    if isinstance(now, list) and isinstance(then, list):
        return [without_new_keys(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.gate
def test_a_report_opens_whole_and_can_be_bundled(cli):
    report = RELEASE / "triage.json"
    then = json.loads(report.read_text())
    assert without_new_keys(json.loads(render(api.read_report(report))), then) == then
    assert cli("bundle", "triage.json").report["bundle"]["stock_tools"]


def test_a_workload_file_and_a_bundle_fail_as_they_did(cli):
    assert cli("run", "shrunk/workload.toml", "--sanitizer=asan").finding["kind"] == "out-of-bounds"
    assert cli("replay", "bundle.zip", "--yes").report["replay"]["reproduced"]


@pytest.mark.parametrize(
    "workload", ["counter.toml", "lstm-train", pytest.param("gpt2-tiny", marks=pytest.mark.gate)]
)
def test_a_journal_resumes(cli, tmp_path, workload):
    exporters = [importlib.metadata.version(name) for name in ("jax", "optax")]
    if workload != "counter.toml" and exporters != ["0.10.2", "0.2.9"]:
        pytest.skip("another JAX or optax exports another program")
    journal = tmp_path / f"{Path(workload).stem}.jsonl"
    before = journal.read_text()
    ran = cli("stress", workload, IREE, "--trials=24", f"--journal={journal}", "--resume")
    assert (ran.status, ran.report and ran.report["stress"]["seeds"]) == (0, [[0, 24]]), ran.text
    assert journal.read_text().startswith(before)


@pytest.mark.gate
def test_old_shards_merge_with_a_new_one(cli, tmp_path):
    lane = ["order.toml", "--driver=local-sync", IREE, "--trials=60"]
    cli("stress", *lane, "--shard=3/3", "--journal=shard-3.jsonl")
    merged = cli("merge", "shard-1.json", "shard-2.jsonl", "shard-3.jsonl")
    assert (merged.status, merged.report["stress"]["seeds"]) == (1, [[0, 60]]), merged.text


def test_a_new_lane_field_changes_only_the_campaigns_that_use_it():
    class Later(api.Lane, frozen=True, kw_only=True):
        later: tuple[str, ...] = ()

    workload = api.load(RELEASE / "counter.toml")
    lanes = api.Lane(), Later(), Later(later=("somewhere",))
    ids = [campaign.identify(workload, lane, 0) for lane in lanes]
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.network
def test_a_flag_that_gpt2_gained_leaves_its_campaign_alone():
    now = api.load("gpt2", api.WorkloadOptions(brief=True))
    flags = ("--iree-llvmcpu-reassociate-fp-reductions", "--iree-opt-data-tiling")
    then, other = (replace(now, cpu_flags=f, later_cpu_flags=()) for f in (flags, now.cpu_flags))
    ids = [campaign.identify(workload, api.Lane(), 0) for workload in (now, then, other)]
    assert ids[0] == ids[1] != ids[2]


def test_a_seed_stands_for_the_same_perturbation_which_can_be_stored():
    one = Chaos("threaded", (), True, True, 8).at(9)
    assert one.environment["IREEHARNESS_CHAOS"] == "9 1 2 1 2 0 0 1"
    assert str(one) == (
        "4 workers, spread over the CPUs, shuffled workgroups, lined up, one thread starved, "
        "tensors poisoned"
    )
    assert msgspec.json.decode(msgspec.json.encode(one), type=Perturbation) == one
