"""A real Dask cluster on loopback. Each "machine" has a cache and a folder of its own."""

import json
import shutil
import socket

import pytest

from ireeharness.commands.stress import journal

pytestmark = pytest.mark.gate
pytest.importorskip("distributed")


@pytest.fixture
def cluster(spawn, until, tmp_path):
    file = tmp_path / "scheduler.json"
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    spawn("distributed.cli.dask_scheduler", *local, "--port=0", f"--scheduler-file={file}")
    until(lambda: file.exists() and file.read_text().endswith("}"))
    address = json.loads(file.read_text())["address"]

    def worker(machine):
        (home := tmp_path / machine).mkdir(exist_ok=True)
        options = [*local, "--nthreads=1", "--no-nanny", f"--local-directory={home}"]
        env = {"IREEHARNESS_CACHE": str(home / "cache")}
        process = spawn("distributed.cli.dask_worker", address, *options, env=env, cwd=home)
        until(lambda: "Registered to" in process.log.read_text())
        return process

    return address, worker


def test_every_seed_counts_once_through_kills(cli, cluster, spawn, until, by_order, tmp_path):
    address, worker = cluster
    shutil.copy(by_order[0], tmp_path / "mine.mlir")  # a name that means nothing on the workers
    program = ["mine.mlir", *by_order[1:]]
    campaign = ["stress", *program, f"--cluster={address}", "--journal=j"]

    def done():
        path = tmp_path / "j"
        return journal.read(path).tally.trials if path.exists() and path.stat().st_size else 0

    def sent(machine):
        files = (tmp_path / machine / "cache").glob("*/artifact/*/[!.]*")
        return {file.name: file.stat().st_mtime_ns for file in files}

    first, _second = worker("a"), worker("a")
    harness = spawn("ireeharness", *campaign, "--duration=1h")
    until(lambda: done() > 100)
    once = sent("a")
    assert once.keys() == {"mine.mlir", "workload.pickle"}
    first.kill()
    before = done()
    worker("late")
    until(lambda: done() > before and list((tmp_path / "late").glob("cache/*/module/*/*.vmfb")))
    harness.kill()
    harness.wait()

    trials = journal.read(tmp_path / "j").tally.seeds[-1][1] + 200
    resumed = cli(*campaign, "--resume", f"--trials={trials}")
    assert resumed.report["stress"]["seeds"] == [[0, trials]]
    assert sent("a") == once
    # The seed alone decides this program's result, so a seed lost or doubled would show here.
    alone = cli("stress", *program, f"--trials={trials}")
    assert resumed.lane["failures"] == alone.lane["failures"] > 0

    wrong = cli("stress", "mine.mlir", "--input=1xi32=0", f"--cluster={address}")
    assert (wrong.status, "main" in wrong.stderr) == (2, True)


def test_no_scheduler_is_no_pass(cli, sound):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ran = cli("stress", *sound, f"--cluster=127.0.0.1:{closed.getsockname()[1]}")
    assert (ran.status, ran.lane["status"]) == (125, "skip")
    assert "dask scheduler" in ran.lane["reason"]
