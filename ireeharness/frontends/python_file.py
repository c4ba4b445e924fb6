"""Loads `file.py:name`, through the front end of the framework that `name` is written in."""

from ireeharness.frontends import jax_file
from ireeharness.workload import Workload
from ireeharness.workload.options import WorkloadOptions


def load(source: str, options: WorkloadOptions) -> Workload:
    return jax_file.load(source, options)
