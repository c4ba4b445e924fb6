"""A sanitizer lane's caller gives way to the workers, unless the schedule is being tested."""

import os
import sys
from pathlib import Path

import psutil
import pytest

from ireeharness.engines.chaos.perturbation import Perturbation

PROGRAM = Path(__file__).parent.parent / "programs" / "sort.mlir"


@pytest.mark.skipif(
    sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER,
    reason="needs Linux, and its usual policy to start from",
)
@pytest.mark.parametrize(
    ("lane", "gives_way"),
    [({"sanitizer": "tsan"}, True), ({"sanitizer": "tsan", "contract": True}, False), ({}, False)],
)
def test_only_a_sanitizer_lane_s_caller_gives_way(runner, lane, gives_way):
    before = set(psutil.Process().children(recursive=True))
    with runner("main", "70x53xi32=3", program=PROGRAM, workers=2, **lane) as opened:
        assert opened.trial(Perturbation(0)).findings == []
        new = set(psutil.Process().children(recursive=True)) - before
        (worker,) = (child for child in new if "engines.worker" in " ".join(child.cmdline()))
        threads = [thread.id for thread in worker.threads()]
        batch = [tid for tid in threads if os.sched_getscheduler(tid) == os.SCHED_BATCH]
    assert len(threads) > 2
    assert batch == ([worker.pid] if gives_way else [])
