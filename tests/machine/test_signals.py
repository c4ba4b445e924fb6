import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from ireeharness.commands.stress import journal

SLEEPS = ["--", "sh", "-c", "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_reports_however_often_it_comes(spawn, until, outcome, tmp_path, number):
    process = spawn("ireeharness", "run", "--json=r.json", "--html=h", *SLEEPS)
    until((tmp_path / "pid").exists)
    for _ in range(200):
        process.send_signal(number)
        try:
            process.wait(0.002)
        except subprocess.TimeoutExpired:
            continue
    status, _, report = outcome(process)
    assert (status, report["interrupted"]) == (130, True)
    assert "</html>" in (tmp_path / "h").read_text()


def test_nohup_is_respected(spawn, until, outcome, tmp_path):
    script = "touch begun; until [ -e go ]; do sleep 0.02; done"
    process = spawn("ireeharness", "run", "--", "sh", "-c", script, under=["nohup"])
    until((tmp_path / "begun").exists)
    process.send_signal(signal.SIGHUP)
    (tmp_path / "go").touch()
    assert outcome(process)[0] == 0


def interrupted_at_import(module, *arguments):
    code = (
        "import os, runpy, signal, sys\n"
        "def hook(event, details):\n"
        f"    if event == 'import' and details[0] == {module!r}:\n"
        "        os.kill(os.getpid(), signal.SIGINT)\n"
        "sys.addaudithook(hook)\n"
        "runpy.run_module('ireeharness', run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True)
    assert b"Traceback" not in done.stderr
    return done.returncode


@pytest.mark.parametrize("module", ["click", "ireeharness.cli.options", "numpy"])
def test_ctrl_c_while_importing(module):
    assert interrupted_at_import(module, "run", "--", "true") == 130


def test_ctrl_c_after_the_work_is_done_loses_no_report(tmp_path):
    file = tmp_path / "r.json"
    assert interrupted_at_import("rich", "run", f"--json={file}", "--", "false") == 1
    assert json.loads(file.read_text())["lanes"][0]["status"] == "fail"


def test_ctrl_c_while_a_campaign_is_summed_up_loses_no_report(tmp_path):
    """No trial is waited for, so only the summary needs SciPy, for the rate's interval."""
    book, file, script = tmp_path / "j", tmp_path / "r.json", "exit $((IREEHARNESS_SEED % 2))"
    campaign = ["stress", "--trials=4", f"--journal={book}", f"--json={file}"]
    assert interrupted_at_import("nothing", *campaign, "--", "sh", "-c", script) == 1
    file.unlink()
    assert interrupted_at_import("scipy", *campaign, "--resume", "--", "sh", "-c", script) == 130
    assert json.loads(file.read_text())["stress"]["failures"] == 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_child_that_is_killed_from_outside_is_no_crash(spawn, until, outcome, tmp_path, number):
    process = spawn("ireeharness", "run", "--json=r.json", *SLEEPS)
    until((tmp_path / "pid").exists)
    os.kill(int((tmp_path / "pid").read_text()), number)
    status, text, report = outcome(process)
    assert (status, report["lanes"][0]["findings"], number.name in text) == (125, [], True)


def test_a_suspended_child_does_not_time_out(spawn, until, outcome, tmp_path):
    script = "echo $$ > pid.tmp; mv pid.tmp pid; kill -STOP $$"
    process = spawn("ireeharness", "run", "--timeout=0.5", "--", "sh", "-c", script)
    until((tmp_path / "pid").exists)
    child = psutil.Process(int((tmp_path / "pid").read_text()))
    until(lambda: child.status() == psutil.STATUS_STOPPED)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1.5)
    child.resume()
    assert outcome(process)[0] == 0


def test_a_sleeping_child_does(cli):
    assert cli("run", "--timeout=0.2", *SLEEPS).finding["kind"] == "hang"


@pytest.mark.gate
def test_merge_tells_of_a_shard_that_was_interrupted(cli, spawn, until, outcome, tmp_path):
    script = "echo >> runs; [ -e go ] || [ $(wc -l < runs) -le 3 ] || exec sleep 600"
    shard = ["stress", "--trials=12", "--shard=1/2", "--no-chaos", "--journal=j", "--json=r.json"]
    process = spawn("ireeharness", *shard, "--", "sh", "-c", script)
    until(lambda: (tmp_path / "runs").exists() and (tmp_path / "runs").stat().st_size == 4)
    process.terminate()
    assert outcome(process)[0] == 130
    assert journal.read(tmp_path / "j").tally.trials == 3
    for file in ("j", "r.json"):
        assert f"{file} was interrupted" in cli("merge", file).stdout
    (tmp_path / "go").touch()
    assert outcome(spawn("ireeharness", *shard, "--resume", "--", "sh", "-c", script))[0] == 0
    for file in ("j", "r.json"):
        assert "interrupted" not in cli("merge", file).stdout
