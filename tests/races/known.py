"""The stock 3.14.0 has two real races (docs/real-races.md), which any sweep of it may come upon."""

LOST_WAKE_UP = (
    "iree_task_worker_try_release_compute_process+0x31f",
    "iree_task_worker_thread_entry+0xe7f",
)
UNRELEASED_SLOT = ("iree_task_worker_thread_entry+0x250", "iree_task_worker_thread_entry+0x290")
_BACKS_OUT_IN_THE_MODULE = "iree_task_worker_thread_entry+0x245"

# Each takes two workers. A test that sweeps on its way to something else avoids them with this.
ONE_WORKER = "--workers=1"


def options_to_avoid(release):
    """The two releases before it have the unreleased slot too."""
    return [ONE_WORKER] if release in ("3.12.0", "3.13.0", "3.14.0") else []


def is_among(sites):
    """Whether these sites, which commas separate, may have brought out one of the two."""
    marks = (LOST_WAKE_UP[0].partition("+")[0], UNRELEASED_SLOT[0], _BACKS_OUT_IN_THE_MODULE)
    return "," in sites and any(mark in sites for mark in marks)


def other_findings(report):
    def is_known(finding):
        return finding["kind"] == "hang" and is_among(finding["details"].get("holds", ""))

    return [f for lane in report["lanes"] for f in lane["findings"] if not is_known(f)]


def assert_passes(stress):
    """`stress()` runs the stock runtime under holds that do not bring its races out by themselves.

    The system may supply the missing delay, by preempting a worker. So one hang with every thread
    asleep is let through, if the same trials then pass.
    """
    ran = stress()
    stopped = [finding["details"].get("stopped") for finding in ran.lane["findings"]]
    if (ran.lane["failures"], stopped) == (1, ["idle"]):
        ran = stress()
    assert (ran.status, ran.lane["failures"]) == (0, 0), ran.text
