import pytest

from ireeharness.diagnostics.logs.faults import parse
from ireeharness.results import Frame
from tests.logs.samples import EXPECTED, FIXTURES, NULL_STORE, OVERFLOW, RACE, faults, log


def test_every_fixture_has_an_expectation():
    files = {p.name for folder in ("recorded", "written") for p in (FIXTURES / folder).iterdir()}
    assert files == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_finds_the_faults_of(name):
    assert faults(parse(log(name))) == EXPECTED[name]


def test_use_after_free_keeps_the_access_the_free_and_the_allocation():
    (finding,) = parse(log("gcc-asan-after-free.log"))
    assert [(s.title, s.faulting) for s in finding.stacks] == [
        ("read of 4 bytes", True),
        ("freed by thread T0", False),
        ("previously allocated by thread T0", False),
    ]
    assert finding.stacks[1].frames[1] == Frame(function="after_free", source="/src/faults.c:18")
    assert (finding.source, finding.address) == ("/src/faults.c:19", 0x602000000014)


def test_a_kernel_under_an_interceptor_is_named_with_its_worker():
    (finding,) = parse(log("darwin-asan-kernel.log"))
    assert finding.dispatch == "finetune_dispatch_7_gather_64x768_f32"
    assert finding.thread == "iree-worker-0"
    assert finding.stacks[0].frames[1].offset == 0x3F10


@pytest.mark.parametrize("name", ["null-task.ips", "lldb-null-task.log"])
def test_a_darwin_crash_has_its_signal_address_and_thread(name):
    (finding,) = parse(log(name))
    assert (finding.signal, finding.address, finding.thread) == ("SIGSEGV", 0x38, "iree-worker-1")
    assert finding.stacks[0].frames[0].source == "worker.c:181"
    assert finding.source is None  # a line of IREE's is not the user's source


def test_wrapped_frames_read_as_whole_ones():
    (wrapped,), (whole,) = parse(log("gdb-assert-wrapped.log")), parse(log("gdb-assert.log"))
    assert wrapped.stacks == whole.stacks


def test_a_race_is_the_same_whichever_access_came_second():
    text = log("gcc-tsan-race.log")
    swapped = text.replace("reader", "@").replace("writer", "reader").replace("@", "writer")
    (finding,) = parse(text + swapped + log("clang-tsan-race.log"))
    assert finding.count == 3


def test_races_that_share_only_one_stack_stay_apart():
    text = log("gcc-tsan-race.log")
    assert len(parse(text + text.replace("writer", "resetter"))) == 2


def test_a_race_that_lost_a_stack_joins_the_whole_one():
    text = log("gcc-tsan-race.log")
    lost = "\n".join(
        "    [failed to restore the stack]" if "#0 writer" in line else line
        for line in text.splitlines()
    )
    assert faults(parse(lost)) == [("race: reader", "program")]
    (finding,) = parse(f"{lost}\n{text}")
    assert (faults([finding]), finding.count) == (RACE, 2)


def test_a_race_between_a_kernel_and_the_runtime_is_not_put_in_the_kernel():
    text = log("gcc-tsan-race.log").replace("reader", "main_dispatch_0")
    assert parse(text.replace("writer", "main_dispatch_1"))[0].site == "kernel"
    assert parse(text.replace("writer", "iree_hal_buffer_map_fill"))[0].site == "runtime"


@pytest.mark.parametrize(("function", "expected"), [("backtrace", 0), ("malloc", 1)])
def test_the_sentinel_taking_stacks_is_no_race(function, expected):
    frames = (
        f"#0 {function} <null> (libtsan.so.2+0x48613)\n"
        "    #1 <null> <null> (libireeharness_sentinel.so+0x2433)\n"
        "    #2 iree_task_worker_main"
    )
    text = log("gcc-tsan-race.log").replace("#0 reader", frames).replace("#0 writer", frames)
    assert len(parse(text)) == expected


def test_an_indirect_leak_counts_only_without_a_direct_one():
    text = log("gcc-asan-leak.log")
    assert len(parse(text.replace("Direct leak of 24", "Indirect leak of 24"))) == 1
    assert len(parse(text.replace("Direct leak", "Indirect leak"))) == 2


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("gcc-asan-overflow.log", "Aborted (core dumped)"),
        ("python-segv.log", "run.sh: line 3:  4242 Segmentation fault      (core dumped) python"),
        ("iree-compile-crash.log", "Segmentation fault: 11"),
        ("iree-status.log", "Abort trap: 6"),
    ],
)
def test_the_shells_notice_is_no_second_fault(name, notice):
    (finding,) = parse(f"{log(name)}\n{notice}\n")
    assert (faults([finding]), finding.count) == (EXPECTED[name], 1)
    assert [alone.kind for alone in parse(notice)] == ["crash"]


def test_a_crash_after_a_handled_status_is_a_second_fault():
    found = parse(log("iree-status.log") + log("gdb-null.log"))
    assert faults(found) == NULL_STORE + EXPECTED["iree-status.log"]


def test_a_report_without_its_start_is_known_by_its_summary():
    text = log("gcc-asan-overflow.log")
    assert faults(parse(text[text.index("WRITE of size") :])) == OVERFLOW
    (finding,) = parse(text[text.index("allocated by") :])
    assert (finding.kind, finding.source) == ("out-of-bounds", "/src/faults.c:14")


def test_a_report_without_its_end_keeps_what_it_has():
    text = log("gcc-asan-overflow.log")
    assert faults(parse(text[: text.index("#2 ")])) == OVERFLOW
    assert faults(parse(text[: text.index("WRITE")])) == [("out-of-bounds", "unknown")]
    ips = log("null-task.ips")
    assert faults(parse(ips[: ips.index('"usedImages"')])) == EXPECTED["null-task.ips"]
    assert parse(ips[: ips.index('"triggered"')])[0].signal == "SIGSEGV"


def test_a_backtrace_alone_is_not_called_a_crash():
    text = log("gdb-null.log")
    (finding,) = parse(text[text.index("#0") : text.index("Thread 2 (")])
    assert (finding.kind, finding.signal, finding.site) == ("error", None, "program")
    text = log("gdb-assert.log")
    assert parse(text[text.index("#0") :])[0].signal == "SIGABRT"


def test_an_interrupted_program_is_placed_by_its_busy_thread():
    text = log("gdb-iree-wild-so.log").replace(
        'Thread 2 "iree-worker-0" received signal SIGSEGV', 'Thread 1 "main" received signal SIGINT'
    )
    text = text.replace("\n0x00007ffff7e23022 in main_dispatch_0_elementwise_4_i64xf32 ()", "\n")
    (finding,) = parse(text)
    assert (finding.kind, finding.site, finding.thread) == ("hang", "kernel", "iree-worker-0")


def test_a_null_call_on_a_worker_is_not_taken_for_an_embedded_kernel():
    (finding,) = parse(log("gdb-iree-wild.log").replace("0x00007ffff7e24452", "0x0000000000000000"))
    assert finding.site == "unknown"


def test_a_failed_allocation_is_a_memory_limit():
    (finding,) = parse("base/allocator.c:98: RESOURCE_EXHAUSTED; system allocator failed")
    assert finding.kind == "memory-limit"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "EXEC @main\nresult[0]: hal.buffer_view\n4xf32=2 2 2 2\n[SUCCESS] all outputs matched\n",
        "-- Building with AddressSanitizer and ThreadSanitizer\n#5 DONE 0.1s\n#6 [2/3] RUN make\n",
        "ok test_segmentation_fault\nhandles a segmentation fault well\nAborted\n",
        "==12==WARNING: ASan is ignoring requested __asan_handle_no_return\n",
        '{"exception": {"type": "ValueError"}, "threads": [], "note": "EXC_BAD_ACCESS"}',
        "test.py:3: AssertionError\nAssertion rewriting is on\n1 failed, 2 passed\n",
        "XlaRuntimeError: INVALID_ARGUMENT: not IREE's\n",
    ],
)
def test_is_silent_on(text):
    assert parse(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "AddressSanitizer: 200 byte(s) leaked in 4 allocation(s).",
        "200 byte(s) leaked in 4 allocation(s).",
        "==7==ERROR: LeakSanitizer: detected memory leaks",
        "==7==ERROR: LeakSanitizer: detected memory leaks\n"
        "SUMMARY: AddressSanitizer: 200 byte(s) leaked in 4 allocation(s).",
    ],
)
def test_any_remnant_of_a_leak_report_is_one_leak(text):
    assert [(finding.kind, finding.count) for finding in parse(text)] == [("memory-growth", 1)]
