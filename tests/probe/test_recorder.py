from pathlib import Path

import pytest

from ireeharness.compiler.compile import compile_workload
from ireeharness.results import Lane, Limits
from ireeharness.workload import Workload

PLANTED = Path(__file__).parent / "planted.mlir"
SYSTEM_LIBRARY = "--iree-llvmcpu-link-embedded=false"


def module(**lane):
    return compile_workload(Workload("planted", PLANTED, ()), Lane(**lane), Limits()).modules[-1]


def test_a_plain_module_is_the_one_that_stock_iree_gives():
    assert module(probe=True).read_bytes() == module(probe=False).read_bytes()


@pytest.mark.parametrize(("engine", "flags"), [("wheel", []), ("tool", [SYSTEM_LIBRARY])])
def test_every_workgroup_is_recorded(run_lane, engine, flags):
    result = run_lane("wide", "8", flags=flags, engine=engine, driver="local-sync")
    assert [(span.dispatch, span.workgroup) for span in result.timeline] == [
        ("store_kernel", (x, 0, 0)) for x in range(4)
    ]
    assert all(0 < span.start_ns <= span.end_ns for span in result.timeline)
    assert result.checked == []


def test_the_record_of_a_prebuilt_module_outlives_a_crash(run_lane):
    (crash,) = run_lane("wide", str(-(2**31)), program=module(probe=False), workers=1).findings
    assert (crash.kind, crash.site, crash.dispatch) == ("crash", "kernel", "store_kernel")
    assert crash.workgroups[0] in [(1, 0, 0), (2, 0, 0), (3, 0, 0)]
    assert crash.thread.startswith("iree-worker")


def test_a_context_for_every_trial(runner, tmp_path):
    program = tmp_path / "counter.mlir"
    program.write_text("""
        util.global private mutable @total = dense<1.0> : tensor<300xf32>
        func.func @main(%x: tensor<300xf32>) -> tensor<300xf32> {
          %old = util.global.load @total : tensor<300xf32>
          %new = stablehlo.add %old, %x : tensor<300xf32>
          util.global.store %new, @total : tensor<300xf32>
          return %old : tensor<300xf32>
        }""")
    # The call need not wait for its update, which is no breach of the scheduler's contract.
    with runner("main", "300xf32=1", program=program, sanitizer="tsan") as lane:
        first = lane.trial()
        assert lane.repeat(range(1, 300), first, seconds=600) == (299, None)
        assert lane.trial(last=True).findings == []
        assert lane.checked == ["kernels"]
