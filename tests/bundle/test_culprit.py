"""What REPORT.md says of the culprit, and of whose fault it is."""

import pytest

from ireeharness import api
from ireeharness.commands.bundle import issue
from ireeharness.commands.bundle.manifest import Manifest, Settings
from ireeharness.results import Verdict
from ireeharness.results.report import Shrinking
from tests.bundle.archives import read
from tests.bundle.test_report import DOUBLE
from tests.reports import samples


def render(earlier, finding=samples.RACE, pass_name=None):
    counts = {"trials": 1, "failures": 1, "seed": 0, "version": 1}
    manifest = Manifest(workload="w", settings=Settings(iree="3.14.0"), finding=finding, **counts)
    text = issue.render(manifest, issue.Commands("", ""), samples.CASE, earlier, "b.zip", pass_name)
    return text.split("\n\n")


def shrunk(report):
    pairs = dict.fromkeys(("calls", "flags", "dispatches", "program_bytes"), (2, 1))
    rates = {"trials": 1, "failures": 1, "rate_low": 0, "rate_high": 1, "finished": True}
    cut = Shrinking(file="w", command="", dispatch=None, verdict=report.verdict, **pairs, **rates)
    return report.replace(command="shrink", verdict=None, shrink=cut)


@pytest.mark.parametrize("report", [samples.named_triage(), shrunk(samples.named_triage())])
def test_the_title_and_the_first_lines_give_the_culprit(report):
    title, _, first, *rest = render(report)
    for part in ("stablehlo.scatter", samples.CULPRIT.pass_name, *samples.CULPRIT.flags):
        assert part in title
        assert part in first
    assert any(samples.CULPRIT.error in block for block in rest[:2])
    assert any(samples.CULPRIT.command in block for block in rest)
    assert ("before `shrink`" in rest[0]) == bool(report.shrink)


def test_without_a_verdict_only_the_bundles_own_pass_is_named():
    assert "Culprit" not in "".join(render(None))
    crash = samples.RACE.replace(kind="crash", site="compiler")
    title, _, first, *_ = render(None, crash, "cse")
    assert title == "# Crash in iree-compile, in the pass cse, IREE 3.14.0"
    assert first == "**Culprit: in the pass cse**"


@pytest.mark.parametrize(
    ("layer", "is_a_bug"), [(None, False), ("undetermined", False), ("kernel", True)]
)
def test_a_nan_is_a_bug_only_once_it_has_been_put_on_iree(layer, is_a_bug):
    earlier = layer and samples.empty().replace(verdict=Verdict(layer=layer))
    title, *_ = render(earlier, samples.RACE.replace(kind="non-finite"))
    assert ("Not for the IREE tracker" not in title) == is_a_bug


def test_a_fault_of_the_inputs_is_not_written_up_as_a_bug(tmp_path):
    (program := tmp_path / "p.mlir").write_text(DOUBLE.format("f32"))
    workload = api.load(program, api.WorkloadOptions(inputs=["2xf32=1"], expected=["2xf32=3"]))
    report = api.run(workload).replace(verdict=Verdict(layer="input", kind="wrong-result"))
    made = api.bundle(api.Case.from_report(workload, report), tmp_path / "b.zip")
    assert "Do not file it with IREE" in made.notes[-1]
    assert "ready to paste" not in " ".join(made.notes)
    text = read(tmp_path / "b.zip")["REPORT.md"].decode()
    assert text.startswith("# Not for the IREE tracker")
    assert "component" not in text
