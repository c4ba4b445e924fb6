"""Plain values to try in place of recorded ones, which may be a model's weights."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ireeharness.workload import Value, Workload, dtypes

# So few elements give nothing of a model away, and can be read in the workload file.
_FEW_ELEMENTS = 64
# Wide integers are usually indices. Others might fail alike for a reason of our own making, such as
# a repeated index in a scatter, so they stay unless they are large enough to be packed weights.
_MOST_INDEX_BYTES = 1 << 20
# A prime, so that rows differ, and small enough for every element type.
_PERIOD = 13


def worth_replacing(workload: Workload) -> list[Value]:
    """Of its recorded inputs, the largest first."""
    inputs = [given for call in workload.calls for given in call.inputs]
    recorded = [v for v in workload.values if v in workload.recorded and v in inputs]
    wanted = [v for v in recorded if v.array.size > _FEW_ELEMENTS and not _are_indices(v)]
    return sorted(wanted, key=lambda value: -value.array.nbytes)


def _are_indices(value: Value) -> bool:
    wide = not dtypes.is_float(value.dtype) and value.array.itemsize >= 4
    return wide and value.array.nbytes <= _MOST_INDEX_BYTES


def candidates(workload: Workload, value: Value) -> Iterator[Workload]:
    """With ones for `value`, and then with a ramp: equal elements hide a read of the wrong one."""
    shape, dtype = value.array.shape, value.array.dtype
    yield _with(workload, value, np.broadcast_to(np.ones((), dtype), shape))
    yield _with(workload, value, np.resize(np.arange(_PERIOD).astype(dtype), shape))


def _with(workload: Workload, old: Value, array: np.ndarray) -> Workload:
    new = replace(old, array=array, source=None)
    calls = tuple(
        replace(call, inputs=tuple(new if given is old else given for given in call.inputs))
        for call in workload.calls
    )
    return replace(workload, calls=calls, recorded=workload.recorded - {old})
