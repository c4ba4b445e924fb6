"""The stock 3.14.0 has a real race (docs/lost-wake-up.md), which any sweep of it may come upon."""

SITES = (
    "iree_task_worker_try_release_compute_process+0x31f",
    "iree_task_worker_thread_entry+0xe7f",
)


def other_findings(report):
    def is_known(finding):
        held = finding["details"].get("holds", "")
        return finding["kind"] == "hang" and "," in held and SITES[0].partition("+")[0] in held

    return [f for lane in report["lanes"] for f in lane["findings"] if not is_known(f)]
