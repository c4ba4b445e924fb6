"""Faults of the machine, at moments that a seed chooses, in a campaign on a correct program."""

import errno
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest

from ireeharness.commands.stress import journal
from ireeharness.host import cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses /proc and prlimit")

TIMEOUT = 1.0


@dataclass
class Victim:
    harness: psutil.Process
    folder: Path
    chance: random.Random

    def signal_all(self, processes, number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)


def prune(victim):
    assert [entry.kind for entry in cache.prune(0) if entry.kind in ("module", "campaign")] == []


def remove_the_modules(victim):
    shutil.rmtree(cache.root() / "module")


def damage_the_modules(victim):
    for module in cache.root().glob("module/*/module.vmfb"):
        with module.open("r+b") as file:
            file.seek(victim.chance.randrange(module.stat().st_size - 64))
            file.write(victim.chance.randbytes(64))


def edit_a_file(victim):
    np.save(victim.folder / victim.chance.choice(["in.npy", "out.npy"]), np.zeros(4, np.float32))


def empty_a_file(victim):
    (victim.folder / victim.chance.choice(["in.npy", "out.npy"])).write_bytes(b"")


def suspend(victim):
    stopped = victim.harness.children() + victim.chance.choice([[], [victim.harness]])
    victim.signal_all(stopped, signal.SIGSTOP)
    time.sleep(2 * TIMEOUT)
    victim.signal_all(stopped, signal.SIGCONT)


def kill_the_children(victim):
    victim.signal_all(victim.harness.children(), victim.chance.choice([9, 15]))


def end_the_job(victim):
    number = victim.chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    victim.signal_all([*victim.harness.children(), victim.harness, victim.harness], number)


def lower_a_limit(victim):
    kind, limit = victim.chance.choice(
        [(resource.RLIMIT_FSIZE, 1 << 20), (resource.RLIMIT_NOFILE, 14)]
    )
    victim.harness.rlimit(kind, (limit, limit))


def fill_the_disk(victim):
    disk = Path(f"/proc/{victim.harness.pid}/root{victim.folder}/disk")
    assert shutil.disk_usage(disk).total <= 100 << 20  # the private one
    with (disk / "filler").open("wb", buffering=0) as file:
        with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
            file.writelines([bytes(1 << 20)] * 101)
        file.truncate(max(0, file.tell() - victim.chance.choice([0, 1 << 16, 1 << 22])))


HARMLESS = [prune, suspend]
FAULTS = [
    *HARMLESS,
    *(remove_the_modules, damage_the_modules, edit_a_file, empty_a_file),
    *(kill_the_children, end_the_job, lower_a_limit, fill_the_disk),
]


def cases():
    for seed in range(5 * len(FAULTS)):
        fault = FAULTS[seed % len(FAULTS)]
        marks = [pytest.mark.gate] if seed < len(FAULTS) else [pytest.mark.slow]
        marks = [] if seed < len(FAULTS) and fault is edit_a_file else marks
        yield pytest.param(fault, seed, id=f"{fault.__name__}-{seed}", marks=marks)


@pytest.mark.gate
@pytest.mark.parametrize(("fault", "seed"), list(cases()))
def test_no_finding_no_traceback_and_no_lost_trial(
    fault, seed, double, spawn, until, outcome, tmp_path, monkeypatch, request
):
    chance, book = random.Random(seed), tmp_path / "j"
    under = request.getfixturevalue("small_disk")("100m") if fault is fill_the_disk else ()
    monkeypatch.setenv("IREEHARNESS_CACHE", str(tmp_path / "disk"))

    def save_files():
        np.save(tmp_path / "in.npy", np.full(4, 1, np.float32))
        np.save(tmp_path / "out.npy", np.full(4, 2, np.float32))

    def batches():
        return book.read_bytes().count(b"\n") - 1 if book.exists() else 0

    # With one worker, as the stock scheduler has rare races of its own.
    campaign = ["ireeharness", "stress", "x.mlir", "--input=@in.npy", "--expected-output=@out.npy"]
    campaign += [
        "--workers=1",
        "--no-chaos",
        "--journal=j",
        "--json=r.json",
        f"--timeout={TIMEOUT}",
    ]
    campaign += chance.choice([[], ["--fresh"], ["--engine=tool"], ["--engine=tool", "--jobs=2"]])
    save_files()
    process = spawn(*campaign, "--duration=1h", under=under)
    until(lambda: process.poll() is not None or batches() > 0)
    time.sleep(chance.random() / 2)
    finished = journal.read(book).tally.trials
    fault(Victim(psutil.Process(process.pid), tmp_path, chance))
    struck = batches()
    until(lambda: process.poll() is not None or batches() > struck + 2)
    with suppress(subprocess.TimeoutExpired):
        process.wait(0.2)
    process.terminate()

    status, text, report = outcome(process)
    assert report, (status, text)
    (lane,) = report["lanes"]
    assert (lane["findings"], lane["failures"]) == ([], 0), text
    assert status in ((130,) if fault in HARMLESS else (125, 130)), text
    assert lane["trials"] == journal.read(book).tally.trials >= finished > 0

    save_files()
    total = max(stop for _, stop in report["stress"]["seeds"]) + 2
    status, text, report = outcome(spawn(*campaign, "--resume", f"--trials={total}"))
    assert (status, report["stress"]["seeds"]) == (0, [[0, total]]), text
    assert not list(cache.root().rglob("*.staging"))


@pytest.mark.parametrize("command", ["triage", "matrix"])
def test_a_program_that_is_replaced_meanwhile_is_not_cleared(cli, tmp_path, command):
    (program := tmp_path / "program").write_text('#!/bin/sh\necho >> "$0"\n')
    program.chmod(0o755)
    ran = cli(command, "--", program)
    assert (ran.status, ran.report.get("verdict")) == (125, None)
    assert "was changed during the run" in ran.stdout
