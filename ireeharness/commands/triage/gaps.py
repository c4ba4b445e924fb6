"""What a triage did not check. A verdict, and `none` above all, holds only for the rest."""

from ireeharness.apple import inserted
from ireeharness.commands.triage.investigation import Investigation

_NO_SANITIZED_RUNTIME = (
    "The scheduler's own memory: that needs a --runtime built with TSan or ASan."
)
_NO_ASAN_RUNTIME = "The runtime's own memory: that needs a --runtime built with ASan."
_EXECUTABLES_KERNELS = (
    "The kernels' accesses: the asan and tsan lanes did not run, as they compile a module's "
    "source. Triage that, with the inputs that the program gives it."
)
_EXECUTABLES_RESULTS = "Its results, and other drivers and backends: an executable has its own."


def not_checked(study: Investigation) -> list[str]:
    skipped = [f"{e.experiment}: {e.detail}" for e in study.evidence if e.status == "skip"]
    skipped += study.unchecked
    never_ran = any(finding.site == "compiler" for finding in study.lanes[0].findings)
    if not never_ran:
        skipped += inserted.gaps(study.users_lane)
    if study.workload.is_executable:
        return [*skipped, *_of_executable(study)]
    covered = any("runtime" in lane.checked for lane in study.lanes)
    users, held = study.users_lane, any(lane.lane and lane.lane.holds for lane in study.lanes)
    if users.launcher and held and any("kernels" in lane.checked for lane in study.lanes):
        skipped.append("The kernels under the launcher: they were checked on this machine.")
    if never_ran or covered:
        return skipped
    without_threads = [f for r in study.lanes if r.driver == "local-sync" for f in r.findings]
    if not without_threads:
        return [*skipped, _NO_SANITIZED_RUNTIME]
    in_runtime = any(f.kind == "crash" and f.site != "kernel" for f in without_threads)
    return [*skipped, _NO_ASAN_RUNTIME] if in_runtime else skipped


def _of_executable(study: Investigation) -> list[str]:
    """It runs only as it was built, which is with one sanitizer at most."""
    built = study.lanes[0].sanitizer
    others = [
        f"{what} in the program and in its runtime: that needs a build of both with {name}."
        for sanitizer, name, what in (("asan", "ASan", "Overruns"), ("tsan", "TSan", "Races"))
        if sanitizer != built
    ]
    return [_EXECUTABLES_KERNELS, *others, _EXECUTABLES_RESULTS]
