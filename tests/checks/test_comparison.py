"""Our check module against NumPy, on every floating-point type."""

from contextlib import closing

import numpy as np
import pytest

from ireeharness.compiler.check_module import FAILED
from ireeharness.engines.select import prepare
from ireeharness.engines.worker.session import Setup
from ireeharness.engines.worker.wheel import WheelSession
from ireeharness.results import Lane, Limits
from ireeharness.workload import NULL, Call, Value, Workload, dtypes

ATOL, RTOL = 0.25, 0.125
PROGRAM = f"""
func.func @main(%a: !hal.buffer_view, %b: !hal.buffer_view) {{
  %first = arith.constant 0 : index
  %device = hal.devices.get %first : !hal.device
  check.expect_almost_eq<%device>(%a, %b, atol {ATOL}, rtol {RTOL}) : !hal.buffer_view
  return
}}
"""


@pytest.fixture(scope="module")
def accepts(tmp_path_factory):
    (program := tmp_path_factory.mktemp("checks") / "close.mlir").write_text(PROGRAM)
    workload = Workload("close", program, (Call("main", (NULL, NULL)),))
    setting = prepare(workload, Lane(driver="local-sync"), Limits())
    site = str(setting.runtime_release.site("runtime"))

    def call(*values):
        try:
            session.call(setting.calls[0], [session.upload(value) for value in values])
        except Exception as error:
            if FAILED not in str(error):
                raise
            return False
        return True

    setup = Setup("local-sync", (), tuple(map(str, setting.modules)), (), site)
    with closing(WheelSession(setup)) as session:
        session.reset()
        yield call


@pytest.mark.parametrize("dtype", [n for n in dtypes.NAMES if n.startswith(("f", "bf"))])
def test_it_agrees_with_isclose(accepts, dtype):
    random, kind = np.random.default_rng(0), dtypes.to_numpy(dtype)
    any_bits = random.integers(0, 256, 300 * kind.itemsize, np.uint8).view(kind)
    with np.errstate(all="ignore"):
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 0.25, 1]).astype(kind)
        nearby = (any_bits.astype(float) * random.uniform(0.6, 1.4, 300)).astype(kind)
        lhs = np.concatenate([any_bits, any_bits, special.repeat(8)])
        rhs = np.concatenate([nearby, any_bits[::-1], np.tile(special, 8)])
        due = np.isclose(lhs.astype(float), rhs.astype(float), RTOL, ATOL, equal_nan=True)
    pairs = zip(lhs.reshape(-1, 1), rhs.reshape(-1, 1), strict=True)
    assert [accepts(Value(a, dtype), Value(b, dtype)) for a, b in pairs] == due.tolist()
    assert 0 < due.sum() < due.size
