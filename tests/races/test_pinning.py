"""From a planted race, with no hint, to a window that someone else can repeat."""

import json
import shlex
import zipfile

import pytest

from tests.races import known, planting
from tests.races.planting import RACES, WORKLOAD

# Other tests share the cores. benchmarks/races.py measures the time, with a budget of 240 s.
BUDGET = "--budget=500"
IN_THE_GATE = ("worker-crash", "drain-hang")
gate, slow = pytest.mark.gate, pytest.mark.slow
pytestmark = pytest.mark.timeout(900)


def pinned(ran):
    verdict = ran.report["verdict"]
    assert (ran.status, verdict["layer"]) == (1, "scheduler"), ran.stdout
    window = verdict["culprit"]["window"]
    assert (
        window["failures"] / window["trials"]
        > window["unaided_failures"] / window["unaided_trials"]
    )
    assert [line for line in window["instructions"] if line.startswith("=>")]
    assert window["site"] in ran.stdout
    return window


def triage_of(cli, copy):
    """The copy still has the release's own races. After one of those, it takes the docs' advice."""
    ran = cli("triage", *WORKLOAD, f"--runtime={copy}", BUDGET)
    if known.is_among(pinned(ran)["site"]):
        return cli("triage", *WORKLOAD, f"--runtime={copy}", BUDGET, "--seed=1000")
    return ran


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=gate if name in IN_THE_GATE else slow) for name in RACES]
)
def test_triage_pins_a_race(cli, stock, racy, name):
    copy = racy(name)
    window = pinned(triage_of(cli, copy))
    _, *again = shlex.split(window["command"])
    assert cli(*again).lane["failures"] >= 3
    known.assert_passes(lambda: cli(*(word.replace(str(copy), str(stock)) for word in again)))


@slow
def test_triage_pins_a_race_in_the_stripped_module(cli, racy_module):
    window = pinned(ran := cli("triage", "gpt2-tiny", BUDGET, env=racy_module))
    assert "    iree_task_worker_thread_entry\n" in ran.stdout  # in a stack
    assert window["binary"].startswith("_runtime.")
    assert window["function"].startswith("iree_")


@slow
def test_triage_pins_a_race_on_arm64(cli, arm64, tmp_path):
    tool, options = arm64
    copy = planting.plant(tool, tmp_path / "racy", **planting.IN_ARM64)
    pinned(cli("triage", *WORKLOAD, *options, f"--runtime={copy}", BUDGET))


@slow
def test_a_sweep_finds_the_released_runtime_s_own_race(cli, stock):
    sweep = ["--hold=all", "--fail-fast", "--duration=600"]
    ran = cli("stress", *WORKLOAD, f"--runtime={stock}", *sweep)
    sites = ran.report["stress"]["window"]["site"].split(",")
    assert {known.LOST_WAKE_UP[1], known.UNRELEASED_SLOT[0]} & set(sites), ran.text


@gate
def test_the_window_travels_in_a_bundle(cli, stock, racy, tmp_path):
    copy = racy("worker-hang")
    ran = triage_of(cli, copy)
    window = pinned(ran)
    (tmp_path / "verdict.json").write_text(json.dumps(ran.report))
    assert cli("bundle", "verdict.json", "-o", "bug.zip").report["bundle"]
    with zipfile.ZipFile(tmp_path / "bug.zip") as bundle:
        files = {name.rpartition("/")[2]: bundle.read(name).decode() for name in bundle.namelist()}
    assert json.loads(files["manifest.json"])["window"]["site"] == window["site"]
    assert all(line in files["REPORT.md"] for line in window["instructions"])
    assert all(f"--hold={window['site']}" in files[name] for name in ("REPORT.md", "repro.sh"))
    assert not [name for name, text in files.items() if str(tmp_path) in text]

    assert cli("bundle", "verdict.json", "-o", "sync.zip", "--driver=local-sync").report["bundle"]

    again = cli("replay", "bug.zip", "--yes", f"--runtime={copy}")
    assert (again.status, again.report["replay"]["reproduced"]) == (1, True), again.text
    assert "every site was held" not in again.stdout
    fixed = cli("replay", "bug.zip", "--yes", f"--runtime={stock}", "--trials=30")
    assert "every site was held" in fixed.stdout
    assert known.other_findings(fixed.report) == [], fixed.text
    assert fixed.status == (1 if fixed.lane["findings"] else 0), fixed.text
