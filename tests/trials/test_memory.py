import pytest

# Each call adds 4 KiB to the state, so memory rightly grows on every driver.
LOG = """\
util.global private mutable @log : tensor<?xi32>
util.initializer {
  %one = arith.constant 1 : index
  %empty = tensor.empty(%one) : tensor<?xi32>
  util.global.store %empty, @log : tensor<?xi32>
  util.return
}
func.func @main(%more: index) -> index {
  %zero = arith.constant 0 : index
  %fill = arith.constant 7 : i32
  %old = util.global.load @log : tensor<?xi32>
  %length = tensor.dim %old, %zero : tensor<?xi32>
  %longer = arith.addi %length, %more : index
  %new = flow.tensor.splat %fill : tensor<?xi32>{%longer}
  util.global.store %new, @log : tensor<?xi32>
  return %longer : index
}
"""
ONE_POINT = ["--kind=memory-growth", "--from=3.14.0", "--to=3.14.0"]


def test_a_search_does_not_take_growing_state_for_a_leak(cli, tmp_path):
    (tmp_path / "log.mlir").write_text(LOG)
    ran = cli("bisect", "log.mlir", "--input=1024", "--driver=local-sync", *ONE_POINT)
    assert ran.status == 0, ran.text


@pytest.mark.gate
def test_a_search_finds_real_growth(cli, case):
    ran = cli("bisect", *case("loop-memory-growth", None), *ONE_POINT)
    assert (ran.status, ran.finding["kind"]) == (1, "memory-growth"), ran.text
