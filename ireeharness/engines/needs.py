"""What a workload or a lane asks for that only stock iree-run-module can do."""

from ireeharness.compiler import devices
from ireeharness.compiler.flags import of_user
from ireeharness.engines import stock
from ireeharness.engines.kinds import Engine
from ireeharness.results import Lane
from ireeharness.workload import NULL, Workload, vmfb
from ireeharness.workload.spec import is_module


def beyond(engine: Engine, workload: Workload, lane: Lane) -> str | None:
    """The first thing that this engine would refuse, or pass over in silence."""
    if engine.flags is None:
        return None
    for flag in stock.run_flags(workload, lane):
        if not flag.lstrip("-").startswith(engine.flags):
            return flag
    if engine.needs_build:
        return None
    if any(NULL in call.inputs for call in workload.calls):
        return "a (null) input"
    return "an inline execution model" if is_inline(workload, lane) else None


def is_inline(workload: Workload, lane: Lane) -> bool:
    """Whether the kernels run on the calling thread, with no device."""
    if any("hal_inline" in vmfb.read(p).needs for p in workload.programs if is_module(p)):
        return True
    model = devices.execution_model(of_user(workload, lane))
    return model.startswith("inline-") and not all(map(is_module, workload.programs))
