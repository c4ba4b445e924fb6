"""The command that repeats a window runs the lane in which the window was found."""

import pytest

from ireeharness.commands.rerun import with_holds
from ireeharness.results import Lane


@pytest.mark.parametrize(
    ("held", "typed", "rest"),
    [
        (Lane(), "a.mlir --input=1", "a.mlir --input=1"),
        (Lane(), "a.mlir --device local-sync --hold=all", "a.mlir"),
        (Lane(workers=1), "a.mlir", "--workers=1 a.mlir"),
        (Lane(workers=3), "a.mlir --workers 3", "--workers=3 a.mlir"),
        (Lane(driver="vmvx"), "-- app --workers=2", "--driver=vmvx -- app --workers=2"),
    ],
)
def test_the_held_lane_replaces_what_was_typed(held, typed, rest):
    command = with_holds(held.replace(holds=("f+0x10",)), 20, typed.split())
    assert command == f"ireeharness stress --hold f+0x10 --trials 20 {rest}"
