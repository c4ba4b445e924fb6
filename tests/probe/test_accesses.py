import platform
import shlex
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from ireeharness import api
from ireeharness.apple.targets import SYSTEM_LINKER_VARIABLE
from ireeharness.compiler.compile import compile_program, compile_workload
from ireeharness.compiler.tools import compiler_of
from ireeharness.engines.chaos.perturbation import Perturbation
from ireeharness.toolchain import binaries

CASES = Path(__file__).parent.parent / "cases"
PROGRAMS = Path(__file__).parent.parent / "programs"
CORRECT = tomllib.loads((PROGRAMS / "programs.toml").read_text())
SCATTER = ("4xi32=0", "256x1xi32=2", "256xi32=1")


def test_a_latent_race_shows_in_every_trial_without_threads(runner):
    program = CASES / "latent-scatter-race.mlir"
    with runner("main", *SCATTER, program=program, sanitizer="tsan", driver="local-sync") as lane:
        findings = [lane.trial(Perturbation(seed)).findings for seed in range(20)]
    assert [len(found) for found in findings] == [1] * 20
    assert len({found[0].signature for found in findings}) == 1
    race = findings[-1][0]
    assert (race.kind, race.site, race.source) == ("race", "kernel", f"{program}:2")
    assert (race.binding, race.offset, len(set(race.workgroups))) == (2, 8, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="only there are callbacks linked in")
@pytest.mark.parametrize("linked", [True, False])
def test_a_stored_module_is_checked_with_or_without_its_own_callbacks(run_lane, tmp_path, linked):
    """Those of the first release have none, and nor do a Mac's."""
    source, lane = CASES / "latent-scatter-race.mlir", api.Lane(sanitizer="tsan")
    compiled = compile_workload(api.load(source), lane, api.Limits())
    module = compiled.modules[-1]
    if not linked:
        flags = [*compiled.flags, *replace(compiled.probe, dumps=False).compile_flags(tmp_path)]
        lld = {SYSTEM_LINKER_VARIABLE: shlex.join([str(compiled.probe.linker), "-flavor", "gnu"])}
        module = compile_program(compiler_of(lane), source, flags, api.Limits(), lld)
    assert bool(binaries.find(module, {"ireeharness_probe_search"})) == linked
    (race,) = run_lane("main", *SCATTER, program=module, sanitizer="tsan").findings
    assert (race.kind, race.binding, race.offset) == ("race", 2, 8)


@pytest.mark.parametrize("engine", ["wheel", "tool"])
def test_a_race_of_32_byte_stores(run_lane, engine):
    lane = {"sanitizer": "tsan", "engine": engine}
    assert run_lane("wide", "8", **lane).findings == []
    (race,) = run_lane("wide", "0", **lane).findings
    assert (race.kind, race.offset, race.details["bytes"]) == ("race", 0, 32)


@pytest.mark.parametrize("driver", ["local-sync", "local-task"])
def test_dispatches_without_a_barrier_race_only_on_the_same_bytes(run_lane, driver):
    lane = {"sanitizer": "tsan", "driver": driver, "engine": "tool"}
    assert run_lane("unordered", "1", "16xf32=2", **lane).findings == []
    (race,) = run_lane("unordered", "0", "16xf32=2", **lane).findings
    assert (race.kind, race.dispatch) == ("race", "scribble_kernel")
    assert (race.details["other_dispatch"], race.details["barrier"]) == ("pick_kernel", "absent")


@pytest.mark.parametrize(
    ("function", "good", "bad", "offset"),
    [
        ("masked", ["5"], ["6"], 20),
        ("gathered", ["6xf32=1", "8xi32=5"], ["6xf32=1", "8xi32=0,1,2,6,0,0,0,0"], 24),
        ("cleared", ["100"], ["101"], 0),
        ("microkernel", ["512xf32=1"] * 2, ["512xf32=1", "504xf32=1"], 2016),
    ],
)
def test_an_overrun_of_every_kind_of_access(run_lane, function, good, bad, offset):
    assert run_lane(function, *good, sanitizer="asan", engine="tool").findings == []
    overrun = run_lane(function, *bad, sanitizer="asan", engine="tool").findings[0]
    assert (overrun.kind, overrun.offset) == ("out-of-bounds", offset)
    assert overrun.details["tool"] == "probe"


def test_an_overrun_into_another_binding_of_the_dispatch(run_lane):
    assert run_lane("neighbours", "15", sanitizer="asan", engine="tool").findings == []
    (overrun,) = run_lane("neighbours", "16", sanitizer="asan", engine="tool").findings
    assert (overrun.kind, overrun.binding, overrun.offset) == ("out-of-bounds", 0, 64)
    assert overrun.details["fell_in_binding"] == 1


def test_an_overrun_into_padding(run_lane):
    program = CASES / "gather-not-clamped.mlir"
    good = run_lane("main", "4x2xf32=1", "3x1xi32=1,2,3", program=program, sanitizer="asan")
    assert (good.findings, good.checked) == ([], ["kernels", "allocator"])
    bad = run_lane("main", "4x2xf32=1", "3x1xi32=1,2,4", program=program, sanitizer="asan")
    (overrun,) = bad.findings
    assert (overrun.kind, overrun.binding, overrun.offset) == ("out-of-bounds", 0, 32)
    assert overrun.source == f"{program}:2"


@pytest.mark.network
@pytest.mark.skipif(platform.system() != "Linux", reason="fetches a Linux release")
def test_version_5_of_the_abi(run_lane):
    program = CASES / "latent-scatter-race.mlir"
    result = run_lane("main", *SCATTER, program=program, sanitizer="tsan", iree="3.7.0")
    assert [(f.kind, f.source) for f in result.findings] == [("race", f"{program}:2")]


@pytest.mark.parametrize("name", CORRECT)
@pytest.mark.parametrize(
    ("sanitizer", "driver"),
    [("asan", "local-task"), ("tsan", "local-task"), ("tsan", "local-sync")],
)
def test_correct_programs_give_no_finding(run_lane, name, sanitizer, driver):
    result = run_lane(
        "main",
        *CORRECT[name]["inputs"],
        program=PROGRAMS / f"{name}.mlir",
        flags=CORRECT[name].get("flags", ()),
        sanitizer=sanitizer,
        driver=driver,
        workers=4,
        engine="tool",
    )
    assert result.findings == []
    assert "kernels" in result.checked
    assert not [note for note in result.notes if "order of dispatches" in note]
