import resource
import signal
import threading
import time

import pytest

from ireeharness.cli.main import execute
from ireeharness.commands.doctor import detectors, doctor, proof
from ireeharness.commands.doctor.proof import Detector, Proof
from ireeharness.diagnostics import dump
from ireeharness.engines import base
from ireeharness.engines.chaos.perturbation import Chaos
from ireeharness.engines.holds.hold import Hold
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host import stopping, watchdog
from ireeharness.host.child import Child
from ireeharness.reports import json as json_report
from ireeharness.toolchain import build
from ireeharness.trials.holds import styles

BY_NAME = {detector.name: detector for detector in detectors.DETECTORS}


@pytest.fixture
def examine(monkeypatch, tmp_path, capsys):
    """Runs the command with one lane and those detectors: its status, last line and report."""

    def run(*chosen):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(doctor, "CPU_DRIVERS", ("local-sync",))
        monkeypatch.setattr(doctor, "CONTROL_DRIVERS", ())
        together = doctor.run_together
        monkeypatch.setattr(doctor, "run_together", lambda w, ls, *a: together(w, ls[:1], *a))
        monkeypatch.setattr(doctor, "DETECTORS", [BY_NAME.get(one, one) for one in chosen])
        status = execute(["doctor", "--json=report.json"])
        report = json_report.read(tmp_path / "report.json")
        assert not report.all_findings()
        return status, capsys.readouterr().out.splitlines()[-1], report

    return run


@pytest.mark.gate
def test_every_lane_is_tried_and_every_detector_proven(cli):
    ran = cli("doctor")
    lanes = {lane["label"]: lane for lane in ran.report["lanes"]}
    assert (ran.status, lanes["local-task, tsan"]["checked"]) == (0, ["kernels"]), ran.text
    assert all(lane["reason"] for lane in lanes.values() if lane["status"] == "skip")
    assert "--runtime" in ran.stdout
    outcomes = {detector["name"]: detector["outcome"] for detector in ran.report["detectors"]}
    assert outcomes == dict.fromkeys(BY_NAME, "works"), ran.text
    assert not ran.report["findings"]
    assert not any(lane["findings"] for lane in lanes.values())


def test_a_planted_crash_is_no_finding_and_leaves_no_core_file(examine, tmp_path):
    def needs_a_mac(_lanes):
        raise CannotTest("It needs a Mac", "Get one.")

    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (before[1], before[1]))
    try:
        status, line, report = examine("crash", Detector("other", needs_a_mac))
        assert resource.getrlimit(resource.RLIMIT_CORE) == (before[1], before[1])
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, before)
    assert (status, line) == (
        0,
        "No finding in 1 lane. 1 of 2 detectors proven; 1 cannot run here.",
    )
    assert report.detectors[1].detail == "It needs a Mac. Get one."
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


def without_the_probe(monkeypatch):
    monkeypatch.setattr(detectors, "_probed", lambda lane: lane.replace(probe=False))


def never_idle(monkeypatch):
    monkeypatch.setattr(watchdog, "IDLE_SECONDS", 0.2)  # so that it is asked many times over
    monkeypatch.setattr(Child, "is_asleep", lambda _child: False)
    monkeypatch.setattr(proof, "_MOST_SECONDS", 6.0)


def without_symbols(monkeypatch):
    monkeypatch.setattr(dump, "symbolize", lambda frames, _machine: tuple(frames))


def without_preloading(monkeypatch):
    monkeypatch.setattr(build.Flavour, "preload", [])


def in_order(monkeypatch):
    monkeypatch.setattr(base, "chaos_for", lambda _: (Chaos("serial", lacking=("order",)), []))


def holding_nothing(monkeypatch):
    monkeypatch.setattr(styles, "hold", lambda image, sites, *_: Hold(image, tuple(sites)))


@pytest.mark.parametrize(
    ("name", "disable"),
    [
        ("crash", without_the_probe),
        ("chaos", in_order),
        ("allocator", without_preloading),
        pytest.param("deadlock", never_idle, marks=pytest.mark.gate),
        pytest.param("stacks", without_symbols, marks=pytest.mark.gate),
        pytest.param("holds", holding_nothing, marks=pytest.mark.gate),
    ],
)
def test_a_disabled_detector_misses(examine, monkeypatch, name, disable):
    disable(monkeypatch)
    status, line, report = examine(name)
    assert (status, [detector.outcome for detector in report.detectors]) == (125, ["missed"])
    assert line.endswith(f"1 of 1 detector cannot be trusted here: {name} (missed the fault).")


def test_a_twin_that_is_faulty_is_a_false_alarm(examine, monkeypatch):
    racing = detectors._strided(0)
    monkeypatch.setattr(detectors, "_strided", lambda _stride: racing)
    status, line, report = examine("race")
    assert (status, line.endswith("race (false alarm).")) == (125, True)
    assert [finding.kind for finding in report.detectors[0].seen] == ["race"]


def test_the_machine_s_trouble_is_no_pass(examine):
    def fills_the_disk(_lanes):
        raise MachineTrouble("The disk is full")

    status, line, report = examine(Detector("other", fills_the_disk))
    assert (status, report.detectors[0].outcome) == (125, "cannot-run")
    assert "trouble" in line


def test_ctrl_c_keeps_the_finished_detectors(examine):
    began = threading.Event()

    def is_quick(_lanes):
        began.set()
        return Proof("works", "It did.")

    def is_interrupted(_lanes):
        began.wait()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while True:
            stopping.check_cancelled()
            time.sleep(0.01)

    status, line, report = examine(Detector("quick", is_quick), Detector("slow", is_interrupted))
    assert (status, report.interrupted) == (130, True)
    assert line.endswith("1 of 1 finished detector proven.")
    assert [detector.name for detector in report.detectors] == ["quick"]
