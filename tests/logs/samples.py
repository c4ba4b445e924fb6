"""The fixture logs, and the faults that each one holds."""

from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"

NULL_STORE = [("crash: SIGSEGV | null_store < crasher", "program")]
OVERFLOW = [("out-of-bounds: overflow < main", "program")]
AFTER_FREE = [("use-after-free: after_free < main", "program")]
RACE = [("race: reader | writer", "program")]
RETIRED_JOB = (
    "race: iree_task_slot_inspect < iree_task_slot_visit < iree_task_poll"
    " | iree_task_slot_retire < iree_task_slot_visit < iree_task_poll"
)
RECURSION = [("stack-overflow: recurse", "program")]
ASSERTION = [("crash: Assertion `task != NULL` failed in faults.c", "program")]
LEAKS = [
    ("memory-growth: leak | leak_one < main", "program"),
    ("memory-growth: leak | leak_other < main", "program"),
]
UNDEFINED = [
    ("out-of-bounds: undefined behaviour | faults.c:72", "program"),
    ("error: undefined behaviour | faults.c:71", "program"),
]
BAD_SHAPE = [("error: INVALID_ARGUMENT | input0 shape dimension N mismatch", "runtime")]
NULL_TASK = [
    (
        "crash: SIGSEGV | iree_task_worker_execute < iree_task_worker_pump_once"
        " < iree_task_worker_main",
        "scheduler",
    )
]

# A fault has one signature, whichever compiler built the program and whichever tool reported it.
EXPECTED = {
    "clang-asan-after-free.log": AFTER_FREE,
    "clang-asan-leak.log": LEAKS,
    "clang-asan-null.log": NULL_STORE,
    "clang-asan-overflow.log": OVERFLOW,
    "clang-asan-unsymbolized.log": [
        (
            "out-of-bounds: faults-clang-address+0xdef3c < faults-clang-address+0xdf8a4"
            " < faults-clang-address+0x21340",
            "unknown",
        )
    ],
    "clang-tsan-race.log": RACE,
    "clang-ubsan.log": UNDEFINED,
    "gcc-asan-after-free.log": AFTER_FREE,
    "gcc-asan-double-free.log": [("use-after-free: double_free < main", "program")],
    "gcc-asan-huge.log": [("memory-limit: main", "program")],
    "gcc-asan-leak.log": LEAKS,
    "gcc-asan-null.log": NULL_STORE,
    "gcc-asan-overflow.log": OVERFLOW,
    "gcc-asan-recurse.log": RECURSION,
    "gcc-tsan-after-free.log": AFTER_FREE,
    "gcc-tsan-null.log": NULL_STORE,
    "gcc-tsan-race.log": RACE,
    "gcc-tsan-races.log": [
        ("race: iree_task_poll < early | iree_task_poll < late", "scheduler"),
        (
            "race: iree_task_slot_visit < iree_task_poll < early"
            " | iree_task_slot_visit < iree_task_poll < late",
            "scheduler",
        ),
        (RETIRED_JOB, "scheduler"),
        ("race: main_dispatch_0 | main_dispatch_2", "kernel"),
        ("race: main_dispatch_1 | main_dispatch_2", "kernel"),
        ("race: drop < late | set_first < early", "program"),
        ("race: drop < late | set_second < early", "program"),
    ],
    "gcc-ubsan.log": UNDEFINED,
    "gdb-asan-coloured.log": OVERFLOW,
    "gdb-assert-wrapped.log": ASSERTION,
    "gdb-assert.log": ASSERTION,
    "gdb-breakpoint.log": [],
    "gdb-core.log": NULL_STORE,
    "gdb-hang.log": [("hang: pair < main", "program")],
    "gdb-iree-wild-so.log": [("crash: SIGSEGV | main_dispatch_0_elementwise_4_i64xf32", "kernel")],
    "gdb-iree-wild.log": [("crash: SIGSEGV | kernel", "kernel")],
    "gdb-null.log": NULL_STORE,
    "gdb-recurse.log": RECURSION,
    "glibc-double-free.log": [
        ("use-after-free: free(): double free detected in tcache 2", "unknown")
    ],
    "iree-compile-crash.log": [
        (
            "crash: mlir::iree_compiler::Explorer::getTraversalAction"
            " < mlir::iree_compiler::Explorer::walkDefiningOps"
            " < mlir::iree_compiler::IREE::Stream::ValueProducerAffinityPVS::updateValue",
            "compiler",
        )
    ],
    "iree-mismatch.log": [("wrong-result: result[0]", "unknown")],
    "iree-status.log": BAD_SHAPE,
    "python-segv.log": [("crash: SIGSEGV", "unknown")],
    "python-status.log": BAD_SHAPE,
    "darwin-asan-kernel.log": [("out-of-bounds: finetune_dispatch_7_gather_64x768_f32", "kernel")],
    "darwin-compiler-crash.log": [("crash: libIREECompiler.dylib", "compiler")],
    "darwin-tsan-race.log": [
        (
            "race: iree_task_list_pop_front < iree_task_queue_pop_front < iree_task_worker_main"
            " | iree_task_list_split < iree_task_queue_try_steal < iree_task_worker_main",
            "scheduler",
        )
    ],
    "lldb-assert.log": [("crash: Assertion `task != NULL` failed in worker.c", "scheduler")],
    "lldb-null-task.log": NULL_TASK,
    "null-task.ips": NULL_TASK,
    "stack-guard.crash": [("stack-overflow: finetune_dispatch_2_sort_4096xf32", "kernel")],
}


def path_of(name):
    (path,) = FIXTURES.glob(f"*/{name}")
    return path


def log(name):
    return path_of(name).read_text()


def faults(findings):
    return [(finding.signature, finding.site) for finding in findings]
