"""Reports of every shape, for the renderers to draw. Their figures are made up."""

from pathlib import Path

import msgspec
from hypothesis import strategies as st

from ireeharness.results import (
    CPU_DRIVERS,
    SANITIZERS,
    Finding,
    Frame,
    Lane,
    LaneResult,
    Report,
    Span,
    Stack,
    Verdict,
)
from ireeharness.results.report import (
    Bisection,
    Count,
    Coverage,
    Culprit,
    Evidence,
    HoldSpan,
    Place,
    Reading,
    Sample,
    StressSummary,
    Sweep,
    Transition,
    Window,
)

CASE = Path(__file__).parents[1] / "cases" / "latent-scatter-race.mlir"
LINE = next(
    n for n, text in enumerate(CASE.read_text().splitlines(), 1) if '"stablehlo.scatter"' in text
)
SOURCE = f"{CASE}:{LINE}"
DISPATCH = "main_dispatch_1_scatter_64xf32"

HOSTILE = (
    '</title></style></pre>"><script>alert(1)</script><img src=x> ]]> &amp; {{ 7 * 7 }} {0}\n'
    "# heading\n| a | b |\n```\n[link](x) **bold** _slant_ `code` \x00\x1b[31m\u202e\ud800\uffff"
)

FRAMES = (
    Frame(function="__tsan_write_range", module="libtsan.so.2", offset=0x1000),
    Frame(function=DISPATCH, source=SOURCE),
    Frame(module="/lib/_runtime.so", offset=0x4F20),
)
RACE = Finding(
    kind="race",
    message="Two workgroups write the same 4 bytes",
    signature=f"race: {DISPATCH}",
    site="kernel",
    dispatch=DISPATCH,
    source=SOURCE,
    workgroups=((1, 0, 0), (6, 0, 0)),
    binding=2,
    offset=0,
    seed=0,
    stacks=(
        Stack(title="write of 4 bytes", frames=FRAMES, faulting=True),
        Stack(title="previous write of 4 bytes", frames=FRAMES, faulting=True),
        Stack(title="allocated", frames=FRAMES[2:]),
    ),
)


def timeline(workgroups=16):
    spans, now = [], 5_000_000
    for dispatch, cost in (
        ("main_dispatch_0_fill", 900),
        (DISPATCH, 2500),
        ("main_dispatch_2", 1400),
    ):
        free = [now] * 4
        for group in range(workgroups):
            worker = free.index(min(free))
            start, free[worker] = free[worker] + 150, free[worker] + cost + 170 * (group % 5)
            where = {"worker": f"iree-worker-{worker}", "workgroup": (group, 0, 0)}
            spans.append(Span(dispatch=dispatch, start_ns=start, end_ns=free[worker], **where))
        now = max(free) + 900
    return [*spans[:-1], msgspec.structs.replace(spans[-1], end_ns=None)]


def lane(driver="local-task", sanitizer="plain", status="pass", **fields):
    settings = Lane(driver=driver, sanitizer=sanitizer)
    native = ["kernels"] * (driver != "vmvx")
    defaults = {
        "label": settings.label,
        "checked": {"plain": [], "asan": [*native, "allocator"], "tsan": native}[sanitizer],
        "trials": int(status != "skip"),
        "failures": int(status == "fail"),
        "findings": [RACE] * (status == "fail"),
        "seconds": 1.25,
    }
    return LaneResult(
        driver=driver,
        backend=settings.target_backend,
        sanitizer=sanitizer,
        engine="wheel",
        status=status,
        lane=settings,
        **defaults | fields,
    )


def matrix():
    lanes = []
    for driver in CPU_DRIVERS:
        losses = [4.1 * (0.8 if driver == "vmvx" else 0.78) ** step for step in range(12)]
        for sanitizer in SANITIZERS:
            if (driver, sanitizer) == ("vmvx", "tsan"):
                lanes.append(lane(driver, sanitizer, "skip", reason="libtsan is not installed"))
            elif sanitizer == "tsan":
                spans = timeline() if driver == "local-task" else []
                lanes.append(
                    lane(driver, sanitizer, "fail", losses=[*losses[:8], None], timeline=spans)
                )
            else:
                lanes.append(lane(driver, sanitizer, losses=losses, step_seconds=[0.003] * 12))
    return Report(command="matrix", workload="model.mlir", lanes=lanes, notes=["A note."])


def triage():
    lanes = [lane(), lane(), lane("local-sync", "tsan", "fail", timeline=timeline())]
    evidence = [
        Evidence(experiment="local-task", status="pass", detail="As asked.", trials=300, lane=0),
        Evidence(experiment="tsan", status="fail", detail="A race.", trials=1, failures=1, lane=2),
        Evidence(experiment="XLA", status="skip", detail="It cannot run the program."),
    ]
    verdict = Verdict(
        layer="kernel",
        kind="race",
        summary="Two workgroups of one dispatch write the same element.",
        dispatch=DISPATCH,
        source=SOURCE,
        evidence=evidence,
        not_checked=["The scheduler's own memory."],
        workaround="--driver local-sync",
    )
    return Report(command="triage", workload="model.mlir", lanes=lanes, verdict=verdict)


def stress():
    summary = StressSummary(
        trials=2000,
        failures=500,
        rate_low=0.231,
        rate_high=0.27,
        seconds=4.0,
        steps_to_failure=3.5,
        retry_command="ireeharness stress model.mlir --seed 17",
        retry_trials=20,
        retry_failures=18,
    )
    lanes = [lane(status="fail", trials=2000, failures=500, notes=["Chaos was on."])]
    return Report(
        command="stress", workload="model.mlir", lanes=lanes, stress=summary, interrupted=True
    )


SITE = "iree_task_worker_pump+0x42"
WINDOW = Window(
    site=SITE,
    function="iree_task_worker_pump",
    source="worker.c:210",
    trials=20,
    failures=19,
    unaided_trials=200,
    binary="iree-run-module",
    sha256="ab" * 32,
    instructions=["     +0x3e  test eax, eax", "=>   +0x42  mov dword ptr [rbx], 0"],
    inlined=[Frame(function="pop", source="queue.h:7"), Frame(function="iree_task_worker_pump")],
    failed_in=Frame(function="iree_task_retire", source="task.c:90"),
    command=f"ireeharness stress --hold {SITE} model.mlir",
)


def hold(start, end, thread="python"):
    return HoldSpan(thread=thread, site=SITE, start_ns=start, end_ns=end)


def held_lane(**fields):
    holds = [hold(5_001_000, 5_002_000, "iree-worker-7"), hold(5_010_000, 5_022_000)]
    result = lane(status="fail", **{"timeline": timeline(), "holds": holds} | fields)
    return result.replace(lane=result.lane.replace(holds=(SITE,)))


def pinned_triage():
    report = triage()
    report.lanes += [held_lane(label="confirming"), held_lane(label="control")]
    report.verdict.layer, report.verdict.culprit = "scheduler", Culprit(window=WINDOW)
    return report


def pinned_stress():
    report = stress()
    report.lanes = [held_lane()]
    report.stress = report.stress.replace(
        modes={"unaided": Count(1400, 0), "holds": Count(600, 500)},
        sites=Coverage(held=310, executed=1200),
        window=WINDOW,
        retry_command=WINDOW.command,
    )
    return report


CULPRIT = Culprit(
    op="stablehlo.scatter",
    operands=["4xi32=0 0 0 0", "256x1xi32, all 2"],
    error="differs in 1 of 4 elements",
    iteration=0,
    group=[Place("stablehlo.add", f"{CASE}:1"), Place("stablehlo.scatter", SOURCE)],
    pass_name="iree-stream-emplace-allocations",
    pass_role="right-without",
    phase="stream",
    codegen="mlir",
    reproducer="/cache/before.mlir",
    command="iree-opt /cache/before.mlir --run-reproducer | iree-compile - -o right.vmfb",
    flags=["--iree-opt-data-tiling"],
)


def readings(count):
    """The values grow until one op overflows, and the ops after it give NaNs."""
    guilty = count * 2 // 3
    return [
        Reading(
            op="stablehlo.scatter" if index == guilty else "stablehlo.add",
            source=f"model.py:{index + 1}",
            largest=0.0
            if index % 9 == 4 or index > guilty
            else 10 ** (5 * index / count) / (1 + index % 5),
            error=None if index > guilty else 0.4 if index == guilty else 3e-8 * (index % 7),
            nans=int(index > guilty),
            infinities=int(index == guilty),
            is_culprit=index == guilty,
        )
        for index in range(count)
    ]


def named_triage():
    report = triage()
    report.verdict.signature, report.verdict.culprit = RACE.signature, CULPRIT
    report.verdict.profile = readings(40)
    return report


def samples(good, untestable, bad):
    return [
        Sample(point=good, outcome="pass", trials=5, failures=0),
        Sample(point=untestable, outcome="skip", trials=0, failures=0, detail="It declined."),
        Sample(point=bad, outcome="hang", trials=1, failures=1),
    ]


def bisect():
    change = Transition(
        last="3.9.0", first="3.11.0", before="pass", after="hang", untestable=["3.10.0"]
    )
    found = Bisection(
        transitions=[change], samples=samples("3.9.0", "3.10.0", "3.11.0"), error_rate=0.01
    )
    return Report(command="bisect", workload="model.mlir", bisect=found)


def sweep():
    edge = Sweep(parameter="n", last_good=1024, first_bad=1025, monotonic=False, limit="4 KiB")
    edge.samples = samples("1024", "7", "1025")
    return Report(command="sweep", workload="model.mlir", sweep=edge)


def empty():
    return Report(command="run", workload="model.mlir")


SHAPES = [matrix, triage, named_triage, stress, pinned_triage, pinned_stress, bisect, sweep, empty]

_ENUMERATED = {"kind", "status", "sanitizer", "checked", "layer", "pass_role", "codegen"}


def with_text(value, text):
    """A copy of a report in which every free string is `text`."""
    if isinstance(value, msgspec.Struct):
        fixed = _ENUMERATED | {"site"} if isinstance(value, Finding) else _ENUMERATED
        names = (name for name in value.__struct_fields__ if name not in fixed)
        return msgspec.structs.replace(
            value, **{n: with_text(getattr(value, n), text) for n in names}
        )
    if isinstance(value, list | tuple):
        return type(value)(with_text(item, text) for item in value)
    return text if isinstance(value, str) else value


texts = st.lists(st.text(max_size=4) | st.sampled_from(HOSTILE.split()), max_size=6).map("".join)
