"""onnxruntime as a `Reference`, for ONNX models and for MLIR of `torch.operator "onnx.X"` ops."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from ireeharness.host.stamps import Stamps
from ireeharness.reference.base import ChildReference
from ireeharness.reference.job import Job, Parameters
from ireeharness.workload import Results, Workload


class Original(NamedTuple):
    """A model's files, and what was imported from them."""

    files: tuple[Path, ...]
    program: Path
    parameters: Parameters


class OnnxReference(ChildReference):
    name = "onnxruntime"
    package = f"{__package__}.onnx_child"
    libraries = ("onnx", "onnxruntime")
    extra = "onnx"

    def __init__(self, original: Original | None = None) -> None:
        """It runs the `original` while a workload is still what was imported from that, so that
        a fault of the importer shows. Otherwise it runs the workload's MLIR.
        """
        super().__init__()
        self._original, self._stamps = original, Stamps.of(original.files if original else ())

    def results(self, workload: Workload, seconds: float = math.inf) -> Results:
        """Afterwards `name` says which ops onnxruntime has left to onnx.reference."""
        job = replace(self._job(workload), stop_below=None)
        label = f"Running {workload.name} on onnxruntime"
        results, self.name = self._ask("bench:results", label, seconds, job)
        return cast(Results, results)

    def _job(self, workload: Workload) -> Job:
        job, original = Job.of(workload), self._original
        imported = original and ((original.program,), tuple(original.parameters))
        if original and (job.programs, tuple(job.parameters)) == imported:
            self._stamps.require_unchanged()
            return replace(job, model=original.files)
        return job
