"""Which of two failures triage follows."""

import pytest

from ireeharness.commands.triage.chance import Chance
from ireeharness.commands.triage.discovery import Discovery
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.frontends.load import load
from ireeharness.results import Finding, Lane, Limits
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.summary import blank_result, fail
from ireeharness.workload.options import WorkloadOptions
from tests.conftest import ROOT

VMVX, OWN = Lane(backend="vmvx"), Lane(chaos=True)


def failure(lane, kind, site):
    run = LaneRun(blank_result(lane))
    fail(run.result, Finding(kind=kind, site=site, message="it broke", signature=kind))
    return Symptom(lane.label, lane, run)


@pytest.mark.parametrize(
    ("site", "under_stress", "followed"),
    [
        ("scheduler", "crash", OWN),
        ("scheduler", "hang", VMVX),
        ("scheduler", None, VMVX),
        ("kernel", "crash", VMVX),
    ],
)
def test_a_scheduler_s_crash_on_vmvx_is_followed_on_the_user_s_backend(
    monkeypatch, site, under_stress, followed
):
    stressed = under_stress and failure(OWN, under_stress, "scheduler")
    monkeypatch.setattr(Discovery, "_results", lambda _: failure(VMVX, "crash", site))
    monkeypatch.setattr(Chance, "search", lambda *_: stressed)
    workload = load(ROOT / "tests" / "run" / "counter.toml", WorkloadOptions())
    study = Investigation(workload, Limits(), 0, {}, Lane())
    assert Discovery(study, Lane(), 10).search().lane == followed
