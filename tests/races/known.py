"""The stock 3.14.0 has two real races (docs/real-races.md), which any sweep of it may come upon."""

LOST_WAKE_UP = (
    "iree_task_worker_try_release_compute_process+0x31f",
    "iree_task_worker_thread_entry+0xe7f",
)
UNRELEASED_SLOT = ("iree_task_worker_thread_entry+0x250", "iree_task_worker_thread_entry+0x290")
_BACKS_OUT_IN_THE_MODULE = "iree_task_worker_thread_entry+0x245"

# Each takes two workers. A test that sweeps on its way to something else avoids them with this.
ONE_WORKER = "--workers=1"


def other_findings(report):
    def is_known(finding):
        held = finding["details"].get("holds", "")
        marks = (LOST_WAKE_UP[0].partition("+")[0], UNRELEASED_SLOT[0], _BACKS_OUT_IN_THE_MODULE)
        return finding["kind"] == "hang" and "," in held and any(mark in held for mark in marks)

    return [f for lane in report["lanes"] for f in lane["findings"] if not is_known(f)]
