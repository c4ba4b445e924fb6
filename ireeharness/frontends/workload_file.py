"""A `.toml` file, which lists its own calls."""

from dataclasses import replace

from ireeharness.locations import with_home
from ireeharness.reference.choice import reference_for
from ireeharness.workload import Workload, toml_file
from ireeharness.workload.options import WorkloadOptions


def load(source: str, options: WorkloadOptions) -> Workload:
    workload = toml_file.load(with_home(source), options)
    return replace(workload, reference=reference_for(workload.program))
