"""How the hunt for a window shares the budget."""

from types import SimpleNamespace

import pytest

from ireeharness.commands.triage.chance import Chance
from ireeharness.commands.triage.controls import Controls
from ireeharness.commands.triage.evidence import Experiment
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.engines.select import resolve
from ireeharness.frontends.load import load
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload.options import WorkloadOptions
from tests.races.planting import WORKLOAD
from tests.reports import samples


@pytest.mark.parametrize(("needs", "given"), [(10, [40]), (1000, [40, 42])])
def test_a_hunt_goes_on_after_the_verdict_only_if_its_time_ran_out(needs, given):
    study, hunts = SimpleNamespace(seconds_left=100.0, workload=None), []

    def find_nothing(symptom, seconds):
        hunts.append(round(seconds))
        study.seconds_left -= min(needs, seconds)

    lane = Lane(driver="local-task", chaos=True)
    run = SimpleNamespace(trial=object(), result=SimpleNamespace(findings=[samples.RACE]))
    symptom = Symptom("stress", lane, run)
    controls = Controls(study, symptom, {}, SimpleNamespace(pin=find_nothing))
    controls.observe(Experiment.HOLDS)
    controls.seek_window()
    assert hunts == given


@pytest.mark.gate
def test_a_second_hunt_adds_its_trials_to_the_first_s():
    workload = load(WORKLOAD[0], WorkloadOptions(inputs=["2"]))
    lane = resolve(workload, Lane(driver="local-task", workers=1))
    study = Investigation(workload, Limits(), 0, {}, lane)
    symptom, chance = (
        Symptom("stress", lane, run_lane(workload, lane, Limits())),
        Chance(study, lane),
    )
    trials = []
    for _ in range(2):
        assert chance.pin(symptom, 2) is None
        trials.append(study.lanes[-1].trials)
    assert 0 < trials[0] < trials[1]
