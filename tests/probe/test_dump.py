import functools
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from ireeharness.compiler.compile import compile_workload
from ireeharness.compiler.ir import barriers, dump
from ireeharness.compiler.ir.sources import Sources
from ireeharness.results import Lane, Limits
from ireeharness.workload import Workload

HERE = Path(__file__).parent

# As JAX prints it: a gather on line 3, inside a library's function, fused into the tanh of line 6.
TRACED = """
func.func @main(%table: tensor<4x2xf32>, %rows: tensor<3x1xi32>) -> tensor<3x2xf32> {
  %picked = "stablehlo.gather"(%table, %rows) {dimension_numbers = #stablehlo.gather<
    offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 2>} : (tensor<4x2xf32>, tensor<3x1xi32>) -> tensor<3x2xf32>
    loc("jit(f)/gather"(callsite("embed"("/env/site-packages/flax/linear.py":90:1) at
      callsite("f"("/home/r\\C3\\A9mi/model.py":3:1) at "<module>"("/home/train.py":9:1)))))
  %bent = stablehlo.tanh %picked : tensor<3x2xf32> loc("f"("/home/r\\C3\\A9mi/model.py":6:1))
  return %bent : tensor<3x2xf32>
}
"""


@functools.cache
def dump_of(program):
    workload = Workload("program", program, ())
    return dump.read(compile_workload(workload, Lane(sanitizer="tsan"), Limits()).folder)


def shape(region):
    return [sorted(m.kernel + "?" * m.may_be_empty for m in stage) for stage in region.stages]


def test_barriers_come_from_the_compiled_program():
    regions = barriers.parse(dump_of(HERE / "planted.mlir")).regions
    assert [["pair_kernel"], ["pick_kernel"]] in map(shape, regions)
    assert [["pick_kernel", "scribble_kernel"]] in map(shape, regions)
    assert all(region.awaited for region in regions)


def test_a_dispatch_of_a_dynamic_size_may_be_empty():
    regions = barriers.parse(dump_of(HERE.parent / "programs" / "dynamic-shapes.mlir")).regions
    assert all(m.may_be_empty for region in regions for stage in region.stages for m in stage)
    assert regions


def test_an_unknown_command_gives_no_schedule():
    lines = dump_of(HERE / "planted.mlir")
    assert barriers.parse(line.replace("cmd.concurrent", "cmd.novel") for line in lines) is None


def test_a_fault_gets_the_line_of_the_users_own_gather(tmp_path):
    program = tmp_path / "traced.mlir"
    program.write_text(TRACED)
    lines = dump_of(program)
    (kernel,) = barriers.parse(lines).kernels
    sources = Sources(lines, program)
    assert sources.line_of(kernel, binding=0) == "/home/rémi/model.py:3"
    assert sources.line_of(kernel, binding=2) == "/home/rémi/model.py:6"
    assert sources.line_of("another") is None


@given(st.data())
def test_a_damaged_dump_is_survived(data):
    whole = dump_of(HERE / "planted.mlir")
    start = data.draw(st.integers(0, len(whole)))
    end = data.draw(st.integers(start, len(whole)))
    lines = [*whole[:start], data.draw(st.text(max_size=20)), *whole[end:]]
    schedule = barriers.parse(lines)
    assert schedule is None or schedule.spell().startswith("kernel ")
    line = Sources(lines, Path("planted.mlir")).line_of("store_kernel")
    assert line is None or line.startswith("planted.mlir:")
