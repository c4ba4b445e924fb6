import os
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.diagnostics import dump
from ireeharness.host import watchdog
from ireeharness.host.child import Child


@pytest.fixture(autouse=True)
def _no_scans(monkeypatch):
    monkeypatch.setattr(watchdog, "_SCAN_SECONDS", 0.0)


def watch(
    monkeypatch, share, progress=lambda _second: 0, calls=lambda _second: 0, held=0, **limits
):
    """Why and when a child is stopped that uses `share` of a core, and is `held` that long."""
    second = 0
    monkeypatch.setattr(watchdog.time, "monotonic", lambda: second)
    dog = watchdog.Watchdog(30, **limits)
    for second in range(1, 2000):
        if stop := dog.check(
            second * share, calls(second), progress(second), held=min(second, held)
        ):
            return stop, second
    return None


def test_a_sleeping_child_hangs_soon(monkeypatch):
    assert watch(monkeypatch, 0) == ("idle", 6)


def test_a_starved_child_does_not(monkeypatch):
    assert watch(monkeypatch, 0, is_asleep=lambda: False) is None


def test_a_child_knows_whether_it_is_asleep():
    with Child(["sleep", "60"]) as sleeper, Child(["sh", "-c", "while :; do :; done"]) as spinner:
        while not sleeper.is_asleep():
            assert sleeper.wait(0.01) is None
        assert not spinner.is_asleep()
        os.kill(sleeper.pid, signal.SIGSTOP)
        assert not sleeper.is_asleep()


def test_a_child_that_waits_for_a_busy_new_process_is_not_asleep():
    with Child(["sh", "-c", "sh -c 'echo begun; while :; do :; done'; exit"]) as waiter:
        while not waiter.new_output():
            assert waiter.wait(0.01) is None
        assert not waiter.is_asleep()


@pytest.mark.parametrize(
    ("share", "wanted", "expected"),
    [
        (2, 2, ("timeout", 7)),
        (0.25, 1, ("timeout", 22)),
        (1, 4, ("timeout", 22)),
        (0, 1, ("starved", 602)),
    ],
)
def test_the_timeout_counts_only_the_childs_own_time(monkeypatch, share, wanted, expected):
    awake = {"is_asleep": lambda: False, "wanted_cores": lambda: wanted}
    assert watch(monkeypatch, share, timeout=5, **awake) == expected


def test_a_suspended_program_that_may_sleep_is_not_stuck(monkeypatch):
    assert watch(monkeypatch, 0, may_idle=True, wanted_cores=lambda: 1) is None


@pytest.mark.parametrize("limits", [{}, {"timeout": 2}, {"may_idle": True}])
def test_time_in_which_the_harness_was_frozen_too_does_not_count(monkeypatch, limits):
    second = 0
    monkeypatch.setattr(watchdog.time, "monotonic", lambda: second)
    dog = watchdog.Watchdog(30, **limits)
    for second in (0.1, 0.2, 3600, 3600.1):  # noqa: B007 - the clock reads it
        assert dog.check(0) is None


def test_a_sleeping_host_of_a_gpu_gets_the_full_patience(monkeypatch):
    assert watch(monkeypatch, 0, may_idle=True) == ("stuck", 32)


@pytest.mark.parametrize(("share", "second"), [(2, 32), (0.125, 242)])
def test_a_loaded_machine_stretches_the_patience(monkeypatch, share, second):
    assert watch(monkeypatch, share) == ("stuck", second)


def test_progress_is_never_a_hang(monkeypatch):
    assert watch(monkeypatch, 1, progress=lambda second: second)[0] == "slow"
    assert watch(monkeypatch, 1, progress=lambda second: second, deadline=50) == ("budget", 51)


def test_the_timeout_is_for_each_call_and_replaces_the_patience(monkeypatch):
    assert watch(monkeypatch, 1, calls=lambda second: second // 50, timeout=60) is None
    assert watch(monkeypatch, 1, timeout=60) == ("timeout", 62)


@pytest.mark.parametrize(("share", "limits"), [(0, {}), (1, {}), (1, {"timeout": 5})])
def test_the_time_of_a_hold_never_counts(monkeypatch, share, limits):
    stop, second = watch(monkeypatch, share, **limits)
    assert watch(monkeypatch, share, held=100, **limits) == (
        stop,
        pytest.approx(second + 100, abs=1),
    )


def test_a_thread_that_is_held_now_and_then_hides_no_hang(monkeypatch):
    second = 0
    monkeypatch.setattr(watchdog.time, "monotonic", lambda: second)
    dog, stops = watchdog.Watchdog(30), []
    for second in range(1, 20):
        stops.append(dog.check(0, held=second / 2))
    assert stops.index("idle") == 9


@pytest.mark.parametrize(("longest", "second"), [(0.001, 7), (1, 22), (10, 32)])
def test_earlier_trials_show_how_long_to_wait(monkeypatch, longest, second):
    assert watch(monkeypatch, 1, pace=watchdog.Pace(longest)) == ("stuck", second)


def test_a_program_that_may_sleep_is_hurried_only_under_holds(monkeypatch):
    quick = {"may_idle": True, "pace": watchdog.Pace(0.001)}
    assert watch(monkeypatch, 0, **quick) == ("stuck", 32)
    assert watch(monkeypatch, 1, **quick) == ("stuck", 7)
    assert watch(monkeypatch, 0, held=1, **quick) == ("stuck", 7)
    assert watch(monkeypatch, 0, held=1, is_asleep=lambda: False, **quick) == ("stuck", 32)


def test_a_proven_hang_is_quick_to_tell_again_and_shortens_no_other_wait(monkeypatch):
    assert watch(monkeypatch, 0, pace=watchdog.Pace(0.001, {"idle"})) == ("idle", 2)
    assert watch(monkeypatch, 1, pace=watchdog.Pace(0.001, {"stuck"})) == ("stuck", 2)
    assert watch(monkeypatch, 1, pace=watchdog.Pace(0.001, {"idle"})) == ("stuck", 7)


DUMP = """\
signal b 2 {address}
thread 1f 1 {pointer} iree-worker-0
frame 9010
thread 1e 0 0 python
images
1000-5000 ---p 00000000 00:00 0
5000-7000 rw-p 00000000 00:00 0
9000-a000 r-xp 00000000 00:00 0
end
"""


@pytest.mark.parametrize(
    ("address", "pointer", "overflow"),
    [
        ("4100", "4000", (0x3000, 0x2000)),
        ("4ff8", "5000", (0x2008, 0x2000)),
        ("8000", "6000", None),
    ],
)
def test_an_overflow_is_told_from_another_bad_access(address, pointer, overflow):
    found = dump.parse(DUMP.format(address=address, pointer=pointer))
    assert (found.overflow, found.in_loaded_code) == (overflow, ("iree-worker-0",))


@given(st.integers(0, len(DUMP)), st.text(max_size=8))
def test_a_dump_that_is_cut_short_gives_what_it_has(length, noise):
    text = DUMP.format(address="4100", pointer="4000")[:length]
    found = dump.parse(f"{text}\n{noise}")
    assert len(found.stacks if found else ()) >= text.count("iree-worker-0")


def test_a_mac_may_scan_new_code_for_a_while(monkeypatch):
    monkeypatch.setattr(watchdog, "_SCAN_SECONDS", 120.0)
    assert watch(monkeypatch, 0) == ("idle", 122)
    assert watch(monkeypatch, 0, pace=watchdog.Pace(0.001, {"idle"})) == ("idle", 6)
    dog = watchdog.Watchdog(30)
    dog.check(0, loading=False)
    assert dog.idle_seconds == watchdog.IDLE_SECONDS
