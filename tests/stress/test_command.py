import json
import shlex
import signal
import sys
import time

import pytest

from ireeharness import api
from ireeharness.commands.stress import journal
from ireeharness.trials import mix


def lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def test_a_clean_run_says_what_it_has_shown(cli, sound):
    ran = cli("stress", *sound, "--no-chaos", "--jobs=2", "--seed=7")
    assert (ran.status, ran.lane["trials"], ran.lane["failures"]) == (0, 1000, 0)
    assert ran.report["stress"]["seeds"] == [[7_000_000_000, 7_000_001_000]]
    assert "below 0.299% at 95%" in ran.stdout


def test_the_printed_command_retries_the_failing_trial(cli, by_order):
    ran = cli("stress", "--trials", "40", *by_order, "--jobs=1")
    assert ran.status == 1
    assert ran.lane["trials"] == 40 > ran.lane["failures"] > 1
    program, *arguments = shlex.split(ran.report["stress"]["retry_command"])
    assert program == "ireeharness"
    assert arguments == ["stress", "--trial", str(ran.finding["seed"]), *map(str, by_order)]
    again = cli(*arguments)
    assert (again.status, again.lane["trials"], again.lane["failures"]) == (1, 100, 100)
    assert again.finding["seed"] == ran.finding["seed"]


@pytest.mark.gate
@pytest.mark.parametrize(
    ("fault", "kind", "site"),
    [
        ("repeat", "error", "scheduler"),
        ("drop", "error", "scheduler"),
        ("kernel-crash", "crash", "kernel"),
    ],
)
def test_trials_go_on_after_a_fault(cli, sound, inject, fault, kind, site):
    ran = cli("stress", *sound, "--trials=3", env=inject(fault, 1))
    assert (ran.status, ran.lane["trials"], ran.lane["failures"]) == (1, 3, 3)
    assert (kind, site) in [(f["kind"], f["site"]) for f in ran.lane["findings"]]


@pytest.mark.gate
def test_fail_fast_stops_at_a_rare_crash(cli, sound, inject):
    ran = cli("stress", *sound, "--trials=100000", "--fail-fast", env=inject("worker-crash", 100))
    assert (ran.lane["failures"], ran.finding["kind"]) == (1, "crash")
    assert ran.finding["seed"] == ran.lane["trials"] - 1
    assert ran.report["stress"]["steps_to_failure"] == ran.lane["trials"]


@pytest.mark.gate
def test_each_kind_of_trial_has_a_turn_and_checks_the_contract(cli, sound, inject):
    clean = cli("stress", *sound, "--trials=150").report["stress"]
    modes = {"unaided", "chaos", *(["holds"] if sys.platform == "linux" else [])}
    assert {mode for mode, count in clean["modes"].items() if count["trials"]} == modes
    assert sum(count["trials"] for count in clean["modes"].values()) == clean["trials"]
    for only in ("--no-chaos", "--hold=all")[: len(modes) - 1]:
        ran = cli("stress", *sound, "--trials=3", only, env=inject("repeat", 1))
        assert "repeated" in [f["details"].get("contract") for f in ran.lane["findings"]]


def test_the_duration_does_not_count_the_engine_s_build(scatter, monkeypatch):
    def slow_start(setting, start=mix.start):
        time.sleep(1.5)
        return start(setting)

    monkeypatch.setattr(mix, "start", slow_start)
    began = time.monotonic()
    counted = api.stress(scatter(racy=False), duration=0.1, chaos=False).stress.seconds
    assert 0.1 <= counted <= time.monotonic() - began - 1.5


def test_fresh_gives_each_trial_a_process(cli, tmp_path):
    ran = cli("stress", "--trials=3", "--fresh", "--", "sh", "-c", "echo $$ >> pids")
    assert (ran.status, len(set((tmp_path / "pids").read_text().split()))) == (0, 3)


def test_a_compiler_crash_is_the_finding(cli, case):
    ran = cli("stress", *case("forall-compiler-crash"))
    assert (ran.status, ran.finding["site"]) == (1, "compiler")


def test_ctrl_c_keeps_the_results_and_writes_the_reports(spawn, until, sound, tmp_path):
    files = ["--journal=j", "--json=r.json", "--junit=r.xml"]
    process = spawn("ireeharness", "stress", *sound, "--duration=1h", "--jobs=2", *files)
    until(lambda: lines(tmp_path / "j") > 2)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["interrupted"]
    assert report["lanes"][0]["trials"] == journal.read(tmp_path / "j").tally.trials > 0
    assert "<testsuite" in (tmp_path / "r.xml").read_text()
    assert "--resume" in process.log.read_text()


def test_a_killed_campaign_resumes_where_it_was(cli, spawn, until, sound, tmp_path):
    process = spawn("ireeharness", "stress", *sound, "--no-chaos", "--duration=1h", "--journal=j")
    until(lambda: lines(tmp_path / "j") > 3)
    process.kill()
    process.wait()
    before = (tmp_path / "j").read_bytes()
    done = cli("merge", "j").lane["trials"]
    (tmp_path / "j").write_bytes(before + b'{"seconds":3.1,"tal')
    arguments = ["stress", *sound, "--no-chaos", "--journal=j", "--resume"]
    assert "same --trials" in cli(*arguments, "--trials=1").stderr
    assert "another campaign" in cli(*arguments, "--workers=3").stderr
    assert cli(*arguments, f"--trials={done + 5}").report["stress"]["seeds"] == [[0, done + 5]]
    assert (tmp_path / "j").read_bytes().startswith(before[: before.rindex(b"\n")])


def test_the_cache_holds_the_journal_by_default(cli, tmp_path):
    program = ["--", "sh", "-c", "echo >> runs"]
    env = {"IREEHARNESS_CACHE": str(tmp_path / "cache")}
    assert "no journal" in cli("stress", "--resume", *program, env=env).stderr
    cli("stress", "--trials=3", *program, env=env)
    assert cli("stress", "--trials=5", "--resume", *program, env=env).lane["trials"] == 5
    assert lines(tmp_path / "runs") == 5


@pytest.mark.gate
def test_shards_add_up_to_the_whole(cli, by_order, tmp_path):
    def shard(name, *more):
        cli("stress", *by_order, "--trials=60", f"--journal={name}.jsonl", *more)
        (tmp_path / "report.json").rename(tmp_path / f"{name}.json")

    shard("a", "--shard=1/2")
    shard("b", "--shard=2/2")
    shard("whole")
    whole = json.loads((tmp_path / "whole.json").read_text())["stress"]
    merged = cli("merge", "b.json", "a.jsonl")
    assert merged.status == 1
    for field in ("trials", "failures", "seeds", "rate_high", "retry_command"):
        assert merged.report["stress"][field] == whole[field]
    assert "Shards left out: 2/2" in cli("merge", "a.json").stdout

    other = (tmp_path / "b.json").read_text().replace(whole["campaign"]["id"], "0")
    (tmp_path / "other.json").write_text(other)
    (tmp_path / "cut.json").write_text(other[:200])
    for second, message in [
        ("whole.json", "both count trial 0"),
        ("other.json", "different campaigns"),
        ("cut.json", "not a whole report"),
    ]:
        refused = cli("merge", "a.json", second)
        assert (refused.status, message in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shard=0/2"], "no shard 0/2"),
        (["--shard=two"], "like 2/8"),
        (["--shard=1/9", "--trials=3"], "too few"),
        (["--trial=3", "--resume"], "does not apply"),
        (["--cluster="], "needs an address"),
    ],
)
def test_bad_options_say_what_is_wrong(cli, sound, options, message):
    ran = cli("stress", *sound, *options)
    assert (ran.status, message in ran.stderr) == (2, True)


@pytest.mark.gate
def test_the_journal_tells_a_fault_in_full_only_once(cli, sound, inject, tmp_path):
    campaign = ["stress", *sound, "--no-chaos", "--journal=j", "--resume", "--driver=local-sync"]
    first = cli(*campaign, "--trials=1", env=inject("kernel-crash", 1))
    size = (tmp_path / "j").stat().st_size
    again = cli(*campaign, "--trials=3", env=inject("kernel-crash", 1))
    assert (tmp_path / "j").stat().st_size - size < 2000 < size
    merged = cli("merge", "j")
    assert merged.finding == again.finding == {**first.finding, "count": 3}
    assert merged.finding["stacks"]
