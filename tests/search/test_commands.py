import pytest

from ireeharness.commands.bisect import bisect
from ireeharness.errors import CannotTest
from ireeharness.frontends import load
from ireeharness.host import releases
from ireeharness.workload.options import WorkloadOptions
from tests.conftest import CASES

# Wrong from 128 on, where the count no longer fits in a byte.
NARROWING = """\
func.func @main(%n: i32) -> i32 {
  %byte = arith.trunci %n : i32 to i8
  %back = arith.extsi %byte : i8 to i32
  %lost = arith.subi %n, %back : i32
  return %lost : i32
}
"""


def changes(ran):
    return [
        (t["last"], t["from"], t["first"], t["to"]) for t in ran.report["bisect"]["transitions"]
    ]


@pytest.fixture
def narrowing(tmp_path):
    (tmp_path / "narrowing.mlir").write_text(NARROWING)
    return ["narrowing.mlir", "--input=${n}", "--expected-output=0"]


@pytest.mark.network
def test_bisect_finds_a_fix(cli, case):
    ran = cli("bisect", *case("slice-then-reverse", None), "--from=3.10.0", "--to=3.12.0")
    assert ran.status == 1
    assert changes(ran) == [("3.10.0", "wrong-result", "3.11.0", "pass")]


@pytest.mark.network
def test_bisect_of_the_runtime_alone_does_not_find_the_compilers_fix(cli, case):
    arguments = [*case("slice-then-reverse"), "--from=3.10.0", "--to=3.11.0", "--only=runtime"]
    found = cli("bisect", *arguments).report["bisect"]
    assert found["transitions"] == []
    assert found["samples"][0]["outcome"] == "wrong-result"


@pytest.mark.network
def test_a_release_that_does_not_install_is_never_bad(monkeypatch):
    site = releases.Release.site

    def without_one(release, part):
        if release.version == "3.11.0":
            raise CannotTest("Cannot install it")
        return site(release, part)

    monkeypatch.setattr(releases.Release, "site", without_one)
    options = WorkloadOptions(inputs=["3x6xi32=" + ",".join(map(str, range(18)))])
    options = WorkloadOptions(
        inputs=options.inputs, expected=["3x4xi32=4 3 2 1 10 9 8 7 16 15 14 13"]
    )
    workload = load.load(CASES / "slice-then-reverse.mlir", options)
    (change,) = bisect(workload, first="3.10.0", last="3.12.0").bisect.transitions
    assert (change.last, change.first, change.untestable) == ("3.10.0", "3.12.0", ["3.11.0"])


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["bisect", "--from=3.12.0", "--to=3.10.0"], "is later than"),
        (["bisect", "--from=3.1.7"], "is not an IREE release"),
        (["sweep", "--param=n=5"], "nothing to sweep"),
        (["sweep", "--param=n=5", "--param=m=1..9"], "Nothing uses ${m}"),
    ],
)
def test_mistakes_are_told_before_any_work(cli, narrowing, arguments, why):
    ran = cli(*arguments, *narrowing)
    assert (ran.status, why in ran.stderr) == (2, True)


@pytest.mark.gate
def test_sweep_finds_the_exact_edge(cli, narrowing):
    ran = cli("sweep", *narrowing, "--param=n=100..200")
    found = ran.report["sweep"]
    assert (ran.status, found["last_good"], found["first_bad"]) == (1, 127, 128)
    assert (found["monotonic"], found["limit"]) == (True, None)
    assert [lane["label"].partition(", ")[2] for lane in ran.report["lanes"]] == ["n=127", "n=128"]


def test_sweep_takes_a_grid(cli, narrowing):
    ran = cli("sweep", *narrowing, "--param=n=1,200,-5")
    outcomes = [(sample["point"], sample["outcome"]) for sample in ran.report["sweep"]["samples"]]
    assert outcomes == [("n=1", "pass"), ("n=200", "wrong-result"), ("n=-5", "pass")]
    assert ran.status == 1


def test_sweep_is_silent_where_nothing_fails(cli, narrowing):
    ran = cli("sweep", *narrowing, "--param=n=1..2")
    assert (ran.status, ran.report["sweep"]["first_bad"]) == (0, None)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_both_edges_of_the_empty_concat_hang(cli, case):
    ran = cli("bisect", *case("empty-concat-hang", None), "--from=20240410.859", "--to=3.14.0")
    assert changes(ran) == [
        ("20240724.964", "pass", "20240828.999", "hang"),
        ("3.11.0", "hang", "3.12.0", "pass"),
    ]


@pytest.mark.slow
def test_the_fill_stops_at_4_gib(cli):
    program = [CASES / "fill-past-4gib.mlir", "--input=${n}", "--expected-output=4xi32=7"]
    found = cli("sweep", *program, "--iree=20240129.785", "--param=n=4..1.5e9").report["sweep"]
    assert (found["last_good"], found["first_bad"]) == (1073741824, 1073741825)
    assert found["limit"] == "4 GiB"
