"""The user's own program, with its arguments."""

import os
import shutil
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.workload import Workload
from ireeharness.workload.options import WorkloadOptions, substitute


def load(source: str, options: WorkloadOptions) -> Workload:
    if not (found := shutil.which(source)):
        exists = os.path.isfile(source)  # noqa: PTH113 - it also says no to a name that is too long
        raise UsageError(
            f"{source} is not an executable{'' if os.sep in source else ' on PATH'}",
            f"Write it as {Path(source).absolute()}, with `chmod +x`."
            if exists
            else "Check the path.",
        )
    arguments = tuple(
        substitute(a, options.params) if options.params else a for a in options.arguments or ()
    )
    return Workload(Path(found).name, Path(found), (), arguments=arguments)
