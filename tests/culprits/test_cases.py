"""`triage` on the faults in this folder, held to their full answers."""

import pytest

from tests.culprits import answers
from tests.races.known import options_to_avoid

# The others need a download of their own, or a minute and more.
IN_THE_GATE = {"onnx-negative-pad", "f16-accumulator"}
LONG = [pytest.mark.network, pytest.mark.slow]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=pytest.mark.gate if n in IN_THE_GATE else LONG)
        for n in answers.CULPRITS
    ],
)
def test_a_fault_gets_its_culprit(cli, case, name):
    ran = cli("triage", *case(name, expected=answers.CULPRITS[name].get("needs_expected", False)))
    assert (ran.status, answers.misses(name, ran.report["verdict"])) == (1, {}), ran.stdout
    assert ("too narrow" in ran.report["verdict"]["summary"]) == (name == "f16-accumulator")
    assert "does not run it either" not in ran.report["verdict"]["summary"]


@pytest.mark.gate
def test_a_misspelt_onnx_op_comes_with_a_warning(cli, tmp_path):
    program = answers.CULPRITS["onnx-negative-pad"]["program"]
    (tmp_path / "typo.mlir").write_text(program.read_text().replace("onnx.Pad", "onnx.Pda"))
    verdict = cli("triage", "typo.mlir").report["verdict"]
    assert "onnxruntime does not run it either" in verdict["summary"]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=LONG) for n, c in answers.CULPRITS.items() if "good" in c]
)
def test_a_good_release_gets_none(cli, case, name):
    alone = options_to_avoid(answers.CULPRITS[name]["good"])
    ran = cli("triage", *case(name, "good", expected=False), *alone)
    assert (ran.status, ran.report["verdict"]["layer"]) == (0, "none"), ran.stdout


def test_a_verdict_is_held_to_each_part_of_the_answer():
    line = f"{answers.CULPRITS['torch-cat-swapped']['program']}:9"
    right = {"layer": "compiler", "kind": "wrong-result", "source": line}
    right["culprit"] = {"pass": "iree-stream-emplace-allocations"}
    assert answers.misses("torch-cat-swapped", right) == {}
    wrong = right | {"source": f"{line}0", "culprit": None}
    assert answers.misses("torch-cat-swapped", wrong).keys() == {"source", "pass"}
    assert "flags" in answers.misses("tiling-index-epilogue", right)
    assert "pass" in answers.misses("hash-lookup-compile-hang", wrong)
