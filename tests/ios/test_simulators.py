"""Which simulator is used, and what is left of it."""

import json
import os
import shlex
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.commands.ios import plan, simctl
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import Lane
from ireeharness.workload import Workload
from tests.apple import support
from tests.ios.conftest import MINE, runtime
from tests.ios.test_lanes import DOUBLE, ENDLESS, HERE

UNTOUCHED = {"My iPhone": "Shutdown"}


def test_a_new_one_is_the_newest_usable_iphone_and_is_deleted(mac, portable):
    mac.run(*DOUBLE, *portable, status=0)
    assert mac.verbs == ["list", "create", "bootstatus", "spawn", "shutdown", "delete"]
    *_, kind, system = mac.state["calls"][1]
    assert (kind.split("Type.")[1], system.split("Runtime.")[1]) == ("iPhone-26.1", "iOS-26-1")
    assert mac.devices == UNTOUCHED


def test_a_named_one_is_shut_down_again_and_kept(mac, portable):
    mac.run(*DOUBLE, *portable, "--simulator=my iphone", status=0)
    assert mac.verbs == ["list", "bootstatus", "spawn", "shutdown"]
    assert mac.devices == UNTOUCHED


def test_a_booted_one_is_used_and_left_booted(mac, portable):
    mac.boot_mine()
    mac.run(*DOUBLE, *portable, status=0)
    assert mac.verbs == ["list", "bootstatus", "spawn"]
    assert mac.devices == {"My iPhone": "Booted"}


@pytest.mark.parametrize(
    ("failure", "words"),
    [("launchd", "launchd failed to respond"), ("migration", "Data Migration Failed")],
)
@pytest.mark.parametrize("options", [[], [f"--simulator={MINE}"]])
def test_a_failed_boot(failure, words, options, mac, portable):
    mac.set(boot=failure)
    assert words in mac.run(*DOUBLE, *portable, *options, status=125)
    assert "spawn" not in mac.verbs
    assert ("delete" in mac.verbs) == (not options)
    assert mac.devices == UNTOUCHED


def test_no_xcode(mac, portable):
    mac.set(xcode=False)
    assert "needs Xcode" in mac.run(*DOUBLE, *portable, status=125)
    mac.environment["PATH"] = "/nonexistent"
    assert "there is no xcrun" in mac.run(status=125)


def test_a_simulator_that_cannot_be_deleted_is_named(mac, portable):
    mac.set(undeletable=True)
    output = mac.run(*DOUBLE, *portable, status=0)
    (left,) = mac.devices.keys() - UNTOUCHED.keys()
    assert f"simctl delete {left}" in " ".join(output.split())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_the_harness_ends_the_program_and_deletes_the_simulator(number, mac, portable):
    with mac.start(*ENDLESS, *portable) as harness:
        mac.wait_until(lambda: any(sum(p.cpu_times()[:2]) > 0.5 for p in mac.running))
        assert len(mac.devices) == 2
        os.killpg(harness.pid, number)
        harness.communicate()
    if number == signal.SIGINT:
        assert harness.returncode == 130
        assert mac.devices == UNTOUCHED
        assert mac.report["interrupted"]
    mac.wait_until(lambda: mac.devices == UNTOUCHED and not mac.running)


def test_ctrl_c_during_creation(mac, portable):
    mac.set(create_seconds=2)
    with mac.start(*DOUBLE, *portable) as harness:
        mac.wait_until(lambda: "create" in mac.verbs)
        os.killpg(harness.pid, signal.SIGINT)
        harness.communicate()
    assert harness.returncode == 130
    assert mac.verbs == ["list", "create", "shutdown", "delete"]
    assert mac.devices == UNTOUCHED


@pytest.mark.parametrize(
    ("option", "status", "words"),
    [
        ("--simulator=iPhone 3G", 2, "there are: My iPhone"),
        ("--ios-version=27", 125, "Choose from 26.1, 18.6"),
        ("--target=ios-simulator-x86_64", 125, "No iOS simulator runtime for x86_64"),
        ("--target=ios-arm64", 2, "not a simulator's target"),
        ("--sanitizer=tsan", 125, "your own tsan IREE runtime"),
        ("--launcher=env", 2, "cannot take --launcher"),
        ("--function=absent", 2, "absent"),
    ],
)
def test_bad_options_cost_no_boot(option, status, words, mac, portable):
    assert words in mac.run(*DOUBLE, *portable, option, status=status)
    assert set(mac.verbs) <= {"list"}


def test_a_program_for_another_platform_is_refused(tmp_path):
    def planned(target):
        built = support.capture(tmp_path / target, HERE / "double.mlir", target, "plain")[0]
        return plan.make(
            Workload("app", built.object, (), arguments=()), Lane(), plan.SimulatorOptions()
        )

    assert planned("ios-simulator-x86_64").base.target == "ios-simulator-x86_64"
    with pytest.raises(UsageError, match="built for macos on arm64, not for the iOS simulator"):
        planned("macos-arm64")


def test_a_dry_run_changes_nothing_and_prints_what_a_real_one_does(mac, portable):
    options = [*DOUBLE, *portable, "--simulator=My iPhone", "--workers=3"]
    lines = [
        shlex.split(line, comments=True)
        for line in mac.run(*options, "--dry-run", status=0).splitlines()
    ]
    assert mac.verbs == ["list"]
    mac.set(calls=[])
    mac.run(*options, status=0)
    printed = [line[2:] for line in lines if line[1:2] == ["simctl"]]
    for shown, real in zip(printed, mac.state["calls"], strict=True):
        assert len(shown) == len(real)
        assert all(a == b or "<" in a for a, b in zip(shown, real, strict=True)), (shown, real)


def test_a_dry_run_needs_no_xcode_and_no_runtime(mac):
    mac.environment["PATH"] = "/nonexistent"
    output = mac.run(*DOUBLE, "--dry-run", "--sanitizer=tsan", status=0)
    for words in ("simctl create", "ios15.0-simulator", "sanitize=thread", "simctl delete"):
        assert words in output
    assert "nothing was written for --json" in output
    assert not (mac.folder / "report.json").exists()


@given(st.lists(st.tuples(st.integers(9, 30), st.integers(0, 11), st.booleans())), st.text("ab\n"))
def test_the_listing_gives_the_usable_systems_newest_first(systems, noise):
    runtimes = [runtime("iOS", f"{major}.{minor}", [], usable) for major, minor, usable in systems]
    document = json.dumps({"runtimes": runtimes, "devices": {}})
    usable = sorted((system[:2] for system in systems if system[2]), reverse=True)
    found = simctl.parse(f"{noise}\n{document}\n{noise}").runtimes
    assert [r.version for r in found] == [f"{major}.{minor}" for major, minor in usable]
    with pytest.raises(CannotTest):
        simctl.parse(f"{noise}\n{document[:-1]}")
