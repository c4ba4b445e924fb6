import _thread
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from ireeharness.host import cache, child, stopping


def test_cancelling_one_pool_leaves_other_threads_alone():
    pool, release = stopping.CancellableThreads(2), threading.Event()
    cancelled = pool.submit(child.run, ["sleep", "600"])
    pool.submit(release.wait)  # keeps the cancellation going while the other call runs
    with ThreadPoolExecutor() as other:
        other.submit(pool.cancel)
        try:
            assert isinstance(cancelled.exception(), KeyboardInterrupt)
            assert other.submit(child.run, ["sleep", "0.1"]).exception() is None
        finally:
            release.set()


def test_a_wait_for_futures_notices_a_signal_that_did_not_wake_it():
    never, done = Future(), Future()
    rescue = threading.Timer(60, done.set_result, [None])
    rescue.start()

    def interrupted_wait():
        threading.Timer(0.1, _thread.interrupt_main).start()  # it only sets Python's flag
        stopping.wait_for_any([never, done])

    with pytest.raises(KeyboardInterrupt):
        interrupted_wait()
    rescue.cancel()
    assert not done.done()
    done.set_result(None)
    assert stopping.wait_for_any([never, done]) == {done}


def test_a_deadline_ends_the_wait_for_a_child_and_for_a_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("IREEHARNESS_CACHE", str(tmp_path))

    def build(_):
        with stopping.within(0.05), stopping.within(600):
            with pytest.raises(stopping.OutOfTime, match="Outer"):
                child.run(["sleep", "600"])
            with pytest.raises(stopping.OutOfTime, match="Inner"):
                cache.fetch("test", "same", "Inner", build)

    assert cache.fetch("test", "same", "Outer", build).is_dir()
