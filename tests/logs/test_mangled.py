"""Properties that hold however a log was mangled on its way to us."""

import re
import textwrap

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ireeharness.diagnostics.logs.faults import parse
from tests.logs.samples import EXPECTED, faults, log

LOGS = {name: log(name) for name in EXPECTED}
names = st.sampled_from(sorted(LOGS))

PREFIXES = [
    "2024-01-02T03:04:05.6789012Z ",
    "build\tRun the tests\t2024-01-02T03:04:05.6789012Z ",
    "2024-01-02T03:04:05.678901Z 01E ",
    "2024-01-02 03:04:05.678901+0200 finetune[87:7497] ",
    "[2024-01-02T03:04:05.678Z] ",
    "[03:04:05] ",
    "[  12.345678] ",
    "03:04:05 12: ",
    "runner-1  | ",
    "[rank0]: ",
    "#8 12.34 ",
    "E   ",
    "> ",
]
NOISE = ["step 3: loss 2.3354", "[ 42%] Building C object worker.c.o", "EXEC @main", "#7 DONE 1s"]
SANITIZER_LOGS = sorted(name for name in LOGS if re.match(r"(gcc|clang|darwin)-\w+san", name))


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_changes_nothing(prefix):
    for name, text in LOGS.items():
        prefixed = "\r\n".join(prefix + line for line in text.splitlines())
        assert parse(prefixed) == parse(text), name


@given(names, st.randoms(use_true_random=False))
def test_colours_change_nothing(name, random):
    text = LOGS[name]
    plain = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)
    for cut in sorted((random.randrange(len(plain)) for _ in range(20)), reverse=True):
        plain = plain[:cut] + random.choice(["\x1b[1;31m", "\x1b[0m", "\x1b[K"]) + plain[cut:]
    assert parse(plain) == parse(text)


def test_links_from_a_github_page_change_nothing():
    text = LOGS["gcc-asan-overflow.log"]
    assert parse(text.replace("14", "[14](https://example.com/job/1#step:4:15)")) == parse(text)


@given(names.filter(lambda name: "wrapped" not in name), st.randoms(use_true_random=False))
def test_the_programs_own_output_changes_nothing(name, random):
    lines = LOGS[name].splitlines()
    if not name.endswith(".ips"):
        for _ in range(10):
            lines.insert(random.randrange(len(lines) + 1), random.choice(NOISE))
    assert faults(parse("\n".join(["starting", *lines, "done"]))) == EXPECTED[name]


def test_output_on_the_end_of_a_gdb_frame_changes_nothing():
    text = LOGS["gdb-null.log"]
    assert parse(text.replace("faults.c:54", "faults.c:54 step 3")) == parse(text)


def shuffled_together(random, *logs):
    queues = [list(reversed(lines)) for lines in logs]
    while queues := [queue for queue in queues if queue]:
        yield random.choice(queues).pop()


@given(names, names, st.randoms(use_true_random=False))
def test_labelled_processes_are_told_apart(first, second, random):
    logs = [
        [f"{number}: {line}" for line in LOGS[name].splitlines()]
        for number, name in enumerate((first, second))
    ]
    found = parse("\n".join(shuffled_together(random, *logs)))
    assert set(faults(found)) == {*EXPECTED[first], *EXPECTED[second]}


@given(st.randoms(use_true_random=False))
def test_unlabelled_asan_reports_keep_their_own_faulting_frames(random):
    first, second = "gcc-asan-after-free.log", "darwin-asan-kernel.log"
    logs = [LOGS[name].splitlines() for name in (first, second)]
    found = parse("\n".join(shuffled_together(random, *logs)))
    assert set(faults(found)) == {*EXPECTED[first], *EXPECTED[second]}


def test_reports_that_were_printed_into_each_other_say_so():
    first, second = LOGS["gcc-asan-after-free.log"], LOGS["darwin-asan-kernel.log"]
    pairs = zip(first.splitlines(), second.splitlines(), strict=False)
    mixed = parse("\n".join(line for pair in pairs for line in pair))
    assert ["may be mixed" in finding.message for finding in mixed] == [True, True]
    assert not any("may be mixed" in finding.message for finding in parse(first + second))


@given(st.lists(st.sampled_from(SANITIZER_LOGS), max_size=5))
def test_reports_in_a_row_add_up(chosen):
    found = parse("".join(LOGS[name] for name in chosen))
    assert set(faults(found)) == {fault for name in chosen for fault in EXPECTED[name]}
    assert sum(f.count for f in found) == sum(f.count for n in chosen for f in parse(LOGS[n]))


@given(st.sampled_from(SANITIZER_LOGS), st.data())
def test_a_cut_invents_no_kind_of_fault(name, data):
    lines = LOGS[name].splitlines()
    start = data.draw(st.integers(0, len(lines)))
    end = data.draw(st.integers(start, len(lines)))
    kinds = {finding.kind for finding in parse("\n".join(lines[start:end]))}
    allowed = {finding.kind for finding in parse(LOGS[name])}
    # Alone, the summary of UBSan and the notice of the shell say no more than this.
    assert kinds <= allowed | (
        {"error"} if "ubsan" in name else {"crash"} if "darwin" in name else set()
    )


ALL_LINES = sorted({line for text in LOGS.values() for line in text.splitlines()})
scraps = st.builds(
    lambda line, cut, junk: line[:cut] + junk,
    st.sampled_from(ALL_LINES),
    st.none() | st.integers(0, 120),
    st.just("") | st.text(max_size=5),
)


@settings(max_examples=300)
@given(st.lists(scraps, max_size=30))
def test_any_text_gives_findings_that_can_be_written(lines):
    found = parse("\n".join(lines))
    assert len({finding.signature for finding in found}) == len(found)
    assert len(msgspec.json.decode(msgspec.json.encode(found))) == len(found)


@given(names, st.sampled_from(["", PREFIXES[1]]), st.randoms(use_true_random=False))
def test_a_label_on_only_some_lines_changes_nothing(name, outer, random):
    lines = [outer + random.choice(["", "289: "]) + line for line in LOGS[name].splitlines()]
    assert parse("\n".join(lines)) == parse(LOGS[name])


@given(st.sampled_from(SANITIZER_LOGS), st.randoms(use_true_random=False))
def test_processes_that_only_chatter_do_not_split_a_report(name, random):
    report = [random.choice(["", "289: "]) + line for line in LOGS[name].splitlines()]
    chatter = [f"{number % 3}: step {number}" for number in range(30)]
    assert faults(parse("\n".join(shuffled_together(random, report, chatter)))) == EXPECTED[name]


@pytest.mark.parametrize(
    "code", ["\x1b]9;4;1;50\x1b\\", "\x1b]9;4;1;50", "\x1b]0;title\x07", "\r", "[1](https://"]
)
def test_a_flood_of_progress_codes_is_passed_over(code):
    """A search that is quadratic in these would take hours."""
    text = LOGS["gcc-asan-overflow.log"]
    assert parse(f"{code * 300_000}x\n{text}") == parse(text)


ASSERTIONS = [
    "iree-run-module: iree/runtime/src/iree/task/task.c:107: void iree_task_discard(iree_task_t *, "
    "iree_task_list_t *): Assertion `task->pending_count == 0 && task != NULL' failed.",
    "Assertion failed: (task->pending_count == 0 && task != NULL), function iree_task_discard, "
    "file runtime/src/iree/task/task.c, line 107.",
]


@pytest.mark.parametrize("line", ASSERTIONS)
def test_a_wrapped_assertion_is_the_same_fault(line):
    whole = faults(parse(line))
    assert whole[0][1] == "scheduler"
    for width in (72, 76, 78, 90, 110):
        at_spaces = textwrap.wrap(line, width, break_on_hyphens=False, subsequent_indent="  ")
        assert faults(parse("\n".join(["EXEC @main", *at_spaces, "done"]))) == whole, width
    for width in range(40, 160):
        cut = [line[start : start + width] for start in range(0, len(line), width)]
        (finding,) = parse("\n".join(["EXEC @main", *cut, "done"]))
        assert "`task->pending_count==0&&task!=NULL`" in finding.signature.replace(" ", ""), width
        assert width % 20 or finding.signature == whole[0][0]
