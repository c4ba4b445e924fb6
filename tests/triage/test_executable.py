import pytest

from ireeharness.commands.triage import advice, gaps
from ireeharness.commands.triage.evidence import Facts
from ireeharness.commands.triage.investigation import Investigation
from ireeharness.results import Lane, Limits
from ireeharness.workload import Workload
from tests.reports import samples


def study(sanitizer="plain", arguments=None):
    workload = Workload("w", samples.CASE, (), arguments=arguments)
    return Investigation(workload, Limits(), 0, {}, Lane(), [samples.lane(sanitizer=sanitizer)])


@pytest.mark.gate
def test_the_sanitizer_lanes_that_an_executable_lacks_are_told(cli):
    ran = cli("triage", "--budget=5", "--", "true")
    told = " ".join(ran.report["verdict"]["not_checked"])
    assert "the asan and tsan lanes did not run" in told
    assert "--runtime" not in told  # an executable takes none
    assert "lanes did not run" not in " ".join(gaps.not_checked(study()))


def test_a_sanitizer_that_it_was_built_with_is_no_gap():
    told = " ".join(gaps.not_checked(study("asan", arguments=())))
    assert ("with ASan" in told, "with TSan" in told) == (False, True)


def test_advice_names_only_commands_that_take_the_workload():
    facts = Facts(samples.RACE, Lane(), {})
    assert "ireeharness shrink" in advice.next_step(study(), facts, "scheduler")
    for layer in ("kernel", "scheduler", "runtime", "undetermined"):
        step = advice.next_step(study(arguments=()), facts, layer)
        assert not [command for command in ("shrink", "bundle", "bisect") if command in step]
