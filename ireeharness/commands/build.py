"""Builds everything of one flavour ahead of a run."""

from collections.abc import Sequence
from pathlib import Path

from ireeharness.compiler.compile import compile_workload
from ireeharness.engines import own_runtime
from ireeharness.engines.embedded import runtimes
from ireeharness.engines.select import choose, resolve
from ireeharness.errors import UsageError
from ireeharness.results import Lane, Limits
from ireeharness.toolchain.build import flavour
from ireeharness.toolchain.project import build_project
from ireeharness.workload import Workload

Products = dict[str, Path]
"""Each file, by what it is for."""

_LIBRARIES = ("sentinel", "probe")


def build(workload: Workload, lane: Lane | None = None, limits: Limits | None = None) -> Products:
    """Our native code and the workload's module, in the lane's flavour. All of it is cached.

    Raises `Fault` if IREE's compiler crashes or hangs.
    """
    if workload.is_executable:
        raise UsageError("An executable is already built", "Give its source folder to --project.")
    lane = resolve(workload, lane or Lane())
    products: Products = {}
    runtime = runtimes.require(lane.runtime, lane.sanitizer) if lane.runtime else None
    if not lane.target:
        native = flavour(lane.sanitizer)
        products |= {name: native.library(name) for name in _LIBRARIES}
    if runtime and choose(workload, lane).needs_build:
        built = own_runtime.embed(lane, runtime)
        products["runner"] = built.runner
        if built.toolchain_file is None:
            products["extension"] = built.extension
    return products | _modules(workload, lane, limits or Limits())


def _modules(workload: Workload, lane: Lane, limits: Limits) -> Products:
    compiled = compile_workload(workload, lane, limits)
    probe, module = compiled.probe, compiled.modules[-1]
    if probe is None or probe.kernels != "probed" or workload.is_prebuilt:
        return {"module": module}
    # The lane's own module calls into the probe. The user's program needs one that stands alone.
    alone = compile_workload(workload, lane, limits, stock=True).modules[-1]
    return {"module": alone, "module for the probe": module}


def build_own(
    source: Path,
    lane: Lane | None = None,
    *,
    tree: Path | None = None,
    cmake_arguments: Sequence[str] = (),
) -> Products:
    """The programs of the user's CMake project, in which the lane's runtime can be found."""
    lane = lane or Lane()
    if lane.target:
        raise UsageError(
            "--project builds for this machine",
            "Leave out --target, or pass --cmake-flag=-DIREEHARNESS_PLATFORM=TOOLCHAIN_FILE.",
        )
    runtime = runtimes.require(lane.runtime, lane.sanitizer) if lane.runtime else None
    package = {"IREERuntime_DIR": str(runtime.cmake_dir)} if runtime and runtime.cmake_dir else {}
    built = build_project(
        source, lane.sanitizer, tree=tree, definitions=package, cmake_arguments=cmake_arguments
    )
    return {"build tree": built.tree} | {f"program {p.name}": p for p in built.programs}
