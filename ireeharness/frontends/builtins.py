"""The table of built-in workloads."""

import pkgutil

from ireeharness.workload import Workload
from ireeharness.workload.spec import BuiltinOptions

# By name, so that listing the workloads imports none of them.
_BUILDERS = {
    "gpt2-tiny": "gpt2.workload:tiny",
    "gpt2": "gpt2.workload:pretrained",
    "lstm-train": "lstm.workload:training",
    "lstm-infer": "lstm.workload:inference",
    "scan-rng": "scan_rng.workload:load",
    "big-buffer": "big_buffer.workload:load",
}

NAMES = tuple(_BUILDERS)


def load(name: str, options: BuiltinOptions) -> Workload:
    workload: Workload = pkgutil.resolve_name(f"ireeharness.models.{_BUILDERS[name]}")(options)
    return workload
