"""Tells the probe, from inside a worker, where trials and calls begin and end."""

import ctypes
import gc


class Hooks:
    def __init__(self, process: ctypes.CDLL) -> None:
        self._begin_trial = process.ireeharness_probe_begin_trial
        self._begin_trial.argtypes = [ctypes.c_uint64]
        self._begin_call = process.ireeharness_probe_begin_call
        self._end_call = process.ireeharness_probe_end_call
        self._end_trial = process.ireeharness_probe_end_trial
        self._reported = process.ireeharness_probe_reported
        self._reported.restype = ctypes.c_uint64
        self._find_leaks = process.ireeharness_probe_find_leaks

    def begin_trial(self, seed: int) -> None:
        self._begin_trial(seed)

    def begin_call(self, index: int) -> None:
        """Every call into the module must lie between this and `end_call`."""
        self._begin_call(index)

    def end_call(self, succeeded: bool = True) -> None:
        """A call that failed may leave work undone, which is no fault of the scheduler's."""
        self._end_call(succeeded)

    def end_trial(self) -> None:
        self._end_trial()

    def reported(self) -> int:
        """How many faults the probe has recorded. A sanitizer's reports are in the log alone."""
        return int(self._reported())

    def finish(self) -> None:
        """Prints the leaks, if the lane seeks them. Call it after everything has been released."""
        gc.collect()
        self._find_leaks()


def load() -> Hooks | None:
    """`None` if the probe is not in this process."""
    process = ctypes.CDLL(None)
    return Hooks(process) if hasattr(process, "ireeharness_probe_reported") else None
