"""A limit that was met is no finding, and one that was not met hides none."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore some limits")

FILL = [Path(__file__).parent.parent / "run" / "hazards.mlir", "--function=fill"]
ROOMY = 'ulimit -v 8000000 -f 100000 -n 200 -t 600; "$@"'


@pytest.mark.parametrize("limit", ["-f 2", "-v 100000", "-v 260000", "-d 60000"])
def test_a_limit_that_stops_the_compiler_or_us_is_named(shell, double, tmp_path, limit):
    with (tmp_path / "x.mlir").open("a") as program:
        program.write(f"// {tmp_path}\n")  # so that it is not in the cache
    status, text, _ = shell(f'(ulimit {limit}; "$@") 2>&1 | cat', "run", *double)
    assert (status, f"`ulimit {limit[:2]}`" in text) == (125, True)


@pytest.mark.parametrize(
    ("limit", "script"),
    [
        ("-f 20000", "ulimit -f 1; exec head -c 5000 /dev/zero > big"),
        ("-t 600", "ulimit -St 1; while :; do :; done"),
    ],
)
def test_a_limit_that_stops_a_program_is_named(shell, limit, script):
    status, text, _ = shell(f'ulimit {limit}; "$@"', "run", "--", "sh", "-c", script)
    assert (status, f"`ulimit {limit[:2]}`" in text) == (125, True)


@pytest.mark.parametrize(("elements", "expected"), [(9, 0), (800_000_000, 125), (10**12, 1)])
def test_only_a_need_beyond_the_machine_is_a_finding(shell, elements, expected):
    arguments = ["run", *FILL, f"--input={elements}", "--memory-limit=100G", "--workers=1"]
    status, text, _ = shell('ulimit -v 3000000; "$@"', *arguments)
    assert (status, "memory-limit" in text) == (expected, expected == 1)


def test_a_crash_is_found_under_limits_that_it_did_not_meet(shell, double, inject):
    status, _, report = shell(ROOMY, "run", *double, "--json=r.json", env=inject("kernel-crash", 1))
    assert (status, report["lanes"][0]["findings"][0]["signal"]) == (1, "SIGSEGV")


@pytest.mark.parametrize("size", ["16k", "1m"])
def test_a_nearly_full_disk(spawn, outcome, small_disk, double, tmp_path, size):
    env = {"IREEHARNESS_CACHE": str(tmp_path / "disk")}
    run = spawn("ireeharness", "run", *double, "--json=r.json", under=small_disk(size), env=env)
    status, text, report = outcome(run)
    assert (status, report["lanes"][0]["machine_trouble"]) == (125, True)
    assert "No space left" in text


@pytest.mark.gate
def test_a_reference_that_meets_a_limit_makes_no_fault_of_a_benign_difference(
    shell, case, tmp_path
):
    source, *arguments = case("float-to-int-overflow", release=None, expected=False)
    (tmp_path / "x.mlir").write_text(f"{source.read_text()}// {tmp_path}\n")  # not in the cache
    lanes = ["--driver=local-sync,vmvx", "--sanitizer=plain"]
    status, text, _ = shell('ulimit -v 900000; "$@"', "matrix", "x.mlir", *arguments, *lanes)
    assert (status, "`ulimit -v`" in text) == (125, True), text
