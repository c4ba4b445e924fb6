"""How the hunt for a window shares the budget."""

from types import SimpleNamespace

import pytest

from ireeharness.commands.triage.controls import Controls
from ireeharness.commands.triage.evidence import Experiment
from ireeharness.commands.triage.investigation import Symptom
from ireeharness.results import Lane


@pytest.mark.parametrize(("needs", "given"), [(10, [40]), (1000, [40, 42])])
def test_a_hunt_goes_on_after_the_verdict_only_if_its_time_ran_out(needs, given):
    study, hunts = SimpleNamespace(seconds_left=100.0, workload=None), []

    def find_nothing(symptom, seconds):
        hunts.append(round(seconds))
        study.seconds_left -= min(needs, seconds)

    lane = Lane(driver="local-task", chaos=True)
    symptom = Symptom("stress", lane, SimpleNamespace(trial=object()))
    controls = Controls(study, symptom, {}, SimpleNamespace(pin=find_nothing))
    controls.observe(Experiment.HOLDS)
    controls.seek_window()
    assert hunts == given
