import pytest

from ireeharness.commands.sweep import known_limits
from ireeharness.results import Finding
from ireeharness.workload import Workload


@pytest.mark.parametrize(
    ("tensor", "last_good", "limit"),
    [
        ("?xi32", 2**30, "4 GiB"),
        ("?x3xf16", 2**31 // 6, "2 GiB"),
        ("?x?xi8", 2**16 - 1, "4 GiB"),
        ("?xf32", 2**31 - 1, "2³¹ elements"),
        ("?xi32", 2**30 + 10**6, None),
        ("1073741824xi32", 77, None),
    ],
)
def test_a_limit_is_named_only_when_a_size_crosses_it(tmp_path, tensor, last_good, limit):
    (program := tmp_path / "p.mlir").write_text(f"func.func private @f(tensor<{tensor}>)")
    sides = [known_limits.amounts(Workload("p", program, ()), "n", last_good + i) for i in (0, 1)]
    found = known_limits.of_sizes(*sides)
    assert (found and found.name) == limit


def test_the_stack_and_the_memory_are_named_by_the_failure():
    def named(kind, **more):
        limit = known_limits.of_finding(Finding(kind=kind, message="", signature="", **more), False)
        return limit and limit.name

    overflow = named("stack-overflow", thread="iree-worker-1", details={"stack_size": 128 << 10})
    assert overflow == "the worker stack, 128.0 KiB"
    assert named("memory-limit", details={"limit": 8 << 30}) == "the machine's memory, 8.0 GiB"
    assert named("crash") is None
