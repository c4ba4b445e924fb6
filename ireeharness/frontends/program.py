"""A `.mlir`, `.mlirbc` or `.vmfb` file, with one call."""

from pathlib import Path

from ireeharness.reference.xla import XlaReference
from ireeharness.workload import Call, Workload, files
from ireeharness.workload.options import WorkloadOptions


def load(source: str, options: WorkloadOptions) -> Workload:
    inputs, expected = options.call_values()
    program = files.program(Path(source), options.params)
    call = Call(options.function or files.default_function(program), inputs, expected)
    calls = (call,) * (options.steps or 1)
    return Workload(Path(source).name, program, calls, reference=XlaReference())
