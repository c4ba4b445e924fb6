"""Tells the probe, from inside a worker, where trials and calls begin and end."""

import ctypes
from collections.abc import Callable
from typing import Any, cast


class Hooks:
    """native/probe's entry points. Where the probe is not in this process, they do nothing."""

    def __init__(self, process: ctypes.CDLL) -> None:
        def entry(name: str, *arguments: Any, result: Any = None) -> Callable[..., int]:
            if not (function := getattr(process, f"ireeharness_probe_{name}", None)):
                return lambda *_: 0
            function.argtypes, function.restype = arguments, result
            return cast(Callable[..., int], function)

        self.begin_trial = entry("begin_trial", ctypes.c_uint64)
        self.end_trial = entry("end_trial")
        self.begin_call = entry("begin_call", ctypes.c_int)
        """Given the call's index. Every call into the module lies between this and `end_call`."""
        self.end_call = entry("end_call", ctypes.c_bool)
        """Told whether it succeeded: one that failed may leave work undone, which is no breach."""
        self.reported = entry("reported", result=ctypes.c_uint64)
        """How many faults the probe has recorded. A sanitizer's reports are in the log alone."""
        self.find_leaks = entry("find_leaks")
        """Prints the leaks, if the lane seeks them. Call it after everything has been released."""
