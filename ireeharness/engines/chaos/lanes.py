"""Which kinds of chaos reach a lane."""

from ireeharness.apple import inserted
from ireeharness.apple.targets import is_on_darwin
from ireeharness.engines import stock
from ireeharness.engines.chaos.perturbation import Chaos
from ireeharness.engines.setting import Setting

_OLDEST_POISONING = "20240226.813"
# Poisoning touches every page. Beyond this, that could decide whether a program fits.
_MOST_POISONED_BYTES = 256 << 20


def chaos_for(setting: Setting) -> tuple[Chaos, list[str]]:
    """With notes on the kinds that the lane goes without."""
    lane, flags = setting.lane, stock.run_flags(setting.workload, setting.lane)

    def is_ours(prefix: str) -> bool:
        """Not what the user has chosen, nor anything in the user's own program."""
        return setting.engine.runs_modules and not any(f.startswith(prefix) for f in flags)

    if lane.holds:
        return Chaos(varies_workers=is_ours("--task_topology")), []
    if not (lane.chaos and lane.on_cpu):
        return Chaos(), ["Chaos reaches only the CPU drivers."] if lane.chaos else []
    threaded = lane.hal_driver == "local-task"
    chaos = Chaos(
        varies_workers=threaded and is_ours("--task_topology"),
        poisons_tensors=is_ours("--device_allocator")
        and lane.sanitizer == "plain"  # the debug allocator leaks its device
        and _static_bytes(setting) <= _MOST_POISONED_BYTES
        and setting.runtime_release.at_least(_OLDEST_POISONING),
        seeds_per_device=setting.engine.seeds_per_device,
    )
    if lane.launcher and not inserted.libraries(lane).paths:
        return chaos, ["Under this launcher, chaos varies only the runtime's flags."]
    hooked = setting.probe is not None and setting.probe.kernels != "none"
    lacking, notes = list[str](), list[str]()
    if not hooked:
        lacking += ["order", "line_up"]
        notes.append("Chaos did not reorder or line up workgroups, which takes the probe.")
    if not chaos.poisons_tensors:
        notes.append("Chaos did not poison new tensors in this lane.")
    if is_on_darwin(lane):
        lacking += ["affinity", "preempt", *([] if hooked else ["starve", "poison"])]
        notes.append("Affinity, preemption and a poisoned heap need Linux.")
    return chaos._replace(scope="threaded" if threaded else "serial", lacking=(*lacking,)), notes


def _static_bytes(setting: Setting) -> int:
    statistics = setting.statistics
    own = statistics.state_bytes + statistics.scratch_bytes if statistics else 0
    return own + max((call.input_bytes for call in setting.calls), default=0)
