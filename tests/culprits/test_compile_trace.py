"""Following the compiler's passes by their dumps, and spelling the pipeline for one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.culprits.compiling import pipeline
from ireeharness.culprits.compiling.trace import Run, Trace

STYLES = ["{title}{failed}: {name}{{a=1 b={{x}}}}", "{title}{failed} ({name})"]


def header(when, name, style=STYLES[0], failed=False):
    named = style.format(title=f"ns::{name.title()}", name=name, failed=" Failed" if failed else "")
    return f"// -----// IR Dump {when} {named} //----- //\n".encode()


passes = st.recursive(
    st.just([]), lambda inner: st.lists(st.tuples(st.sampled_from(["cse", "a-b"]), inner))
).filter(bool)


def events(tree, around=()):
    for name, inner in tree:
        yield "Before", (*around, name)
        yield from events(inner, (*around, name))
        yield "After", (*around, name)


@given(passes, st.sampled_from(STYLES))
def test_the_position_is_the_passes_that_are_open(tree, style):
    trace, begun = Trace(), []
    for when, names in events(tree):
        trace.read(header(when, names[-1], style))
        trace.read(b"module {...}\n")
        due = names if when == "Before" else names[:-1]
        assert tuple(run.name for run in (trace.position.runs if trace.position else ())) == due
        if when == "Before":
            run = trace.position.innermost
            assert (run.number, run.repeat) == (len(begun), begun.count(names[-1]))
            assert not trace.has_finished(run)
            begun.append(names[-1])
    assert trace.failed is None
    assert trace.has_finished(run)


@pytest.mark.parametrize("style", STYLES)
def test_the_innermost_failure_is_the_one_kept(style):
    trace = Trace()
    for line in (
        header("Before", "outer", style),
        b"#map = affine_map<() -> ()>\n",
        b'hal.executable private @"main$async_dispatch_0" {...}\n',
        header("Before", "inner", style),
        b"func.func @kernel() {...}\n",
        b"-:1:1: error: no\n",
        header("After", "inner", style, failed=True),
        header("After", "outer", style, failed=True),
    ):
        trace.read(line)
    run = trace.failed.innermost
    assert (run.name, run.op, run.symbol) == ("inner", "func.func", "kernel")
    assert trace.failed.executable == "main$async_dispatch_0"
    assert trace.messages == ["-:1:1: error: no"]
    assert not trace.has_finished(run)


def test_a_pass_that_takes_too_long_is_stuck():
    trace = Trace(patience=5)
    trace.read(header("Before", "outer"))
    assert not trace.has_enough(4)
    trace.read(header("Before", "inner"))
    assert not trace.has_enough(8)
    assert trace.has_enough(9)
    assert trace.stuck.innermost.name == "inner"


def test_a_pass_that_repeats_its_inner_ones_for_ever_is_the_stuck_one():
    trace, seconds = Trace(patience=5), 0
    trace.read(header("Before", "outer"))
    while not trace.has_enough(seconds := seconds + 1):
        trace.read(header("After", "inner"))
        trace.read(header("Before", "inner"))
    assert (trace.stuck.innermost.name, seconds) == ("outer", 15)


MODULE = """\
#map = affine_map<(d0) -> (d0)>
module {
  func.func @kernel_1() {
  }
  hal.executable private @first {
    hal.executable.variant public @elf {
      builtin.module {
        func.func @kernel() {
""".splitlines()
INNER = "builtin.module(hal.executable(hal.executable.variant(builtin.module({}))))"


@pytest.mark.parametrize(
    ("op", "symbol", "in_executable", "due"),
    [
        ("module", "", False, "builtin.module(p{n=2})"),
        ("module", "", True, INNER.format("p{n=2}")),
        ("func.func", "kernel_1", False, "builtin.module(func.func(p{n=2}))"),
        ("func.func", "kernel", True, INNER.format("func.func(p{n=2})")),
    ],
)
def test_the_pipeline_nests_as_the_op_does(op, symbol, in_executable, due):
    run = Run("p", "P", "{path= n=2 cpu=opaque target-registry=1}", 0, 0, 0, op, symbol)
    assert pipeline.from_dump(MODULE, run, in_executable) == due
