from hypothesis import given
from hypothesis import strategies as st

from ireeharness.culprits.passes import pipeline
from ireeharness.culprits.passes.pipeline import Step

MODULE = "module {...}"
KERNEL = ("hal.executable", "hal.executable.variant", "builtin.module", "func.func")


def run(name, op, *inner, options=None):
    title = f"Pass ({name})" if options is None else f"Pass: {name}{{{options}}}"
    before, after = (
        f"// -----// IR Dump {w} {title} //----- //\n{op}\n\n" for w in ("Before", "After")
    )
    return before + "".join(inner) + after


def spelled(log, opens=True):
    return pipeline.spell(pipeline.steps_of(pipeline.read_runs(log), opens))


def executable(name, *strategy):
    function = f"func.func @{name}() {{...}}"
    lowering = run("lower-executable-target", function, *(run(s, function) for s in strategy))
    variant = run(
        "translate-target-executable", "hal.executable.variant public @elf {...}", lowering
    )
    return run("translate-all-executables", f"hal.executable private @{name} {{...}}", variant)


def test_a_nested_pipeline_is_listed_once_however_many_ops_it_ran_on():
    ops = ["util.initializer {...}", "util.func public @f() {...}"] * 2
    ops[3] = 'util.func private @"g h"() {...}'
    nested = [run(name, op) for op in ops for name in ("fold", "cse")]
    log = run("op-pipeline-adaptor", MODULE, *nested)
    log += run("inline", MODULE, run("fold", ops[1]), options="limit=4 target-registry=unknown")
    assert spelled(log) == (
        "builtin.module(util.initializer(fold,cse),util.func(fold,cse),inline{limit=4})"
    )


def test_a_kernels_strategy_is_opened_only_if_every_kernel_has_it():
    def inside(names):
        return pipeline.spell([Step(name, "", KERNEL) for name in names])

    alike = executable("a", "tile", "vectorize") + executable("b", "tile", "vectorize")
    assert spelled(alike) == inside(["tile", "vectorize"])
    assert spelled(alike, opens=False) == inside(["lower-executable-target"])
    assert spelled(alike + executable("c", "tile")) == inside(["lower-executable-target"])


def test_the_passes_that_changed_something_are_read_in_both_spellings():
    log = run("cse", MODULE) + run("inline", MODULE, options="default-pipeline=fold")
    assert pipeline.read_changing(log) == {"cse", "inline"}


steps = st.builds(
    Step,
    st.sampled_from(["cse", "tile-and-fuse", "fold"]),
    st.sampled_from(["", "level=1", "ops={a.b,c} deep=true", "pipeline=f(g{x=1})"]),
    st.sampled_from([(), ("util.func",), KERNEL[:2], KERNEL]),
)


@given(st.lists(steps, max_size=12))
def test_options_that_the_headers_lack_come_from_the_printed_pipeline(listed):
    known = pipeline.read_options(pipeline.spell(listed))
    bare = [step._replace(options="") for step in listed]
    assert pipeline.with_options(bare, known) == listed


@given(st.lists(st.sampled_from([*executable("a", "b").splitlines(), "{", "a(", ")", "b{"])))
def test_no_output_breaks_the_readers(lines):
    text = "\n".join(lines)
    assert spelled(text).startswith("builtin.module(")
    assert all(pipeline.read_options(text).values())
