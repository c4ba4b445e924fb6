"""The commands on PyTorch models, as users run them."""

from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
SINGLE = f"{PROGRAMS / 'overflow_torch.py'}:single"
SWAPPED = Path(__file__).parents[1] / "culprits" / "torch-cat-swapped.mlir"
ITS_INPUTS = "--input=3xf32=10,20,30", "--input=3xf32=1,2,3"


def line_of(name, text):
    lines = (PROGRAMS / name).read_text().splitlines()
    return f"{PROGRAMS / name}:{next(n for n, line in enumerate(lines, 1) if text in line)}"


def used_the_reference(ran):
    evidence = {entry["experiment"]: entry for entry in ran.report["verdict"]["evidence"]}
    return evidence["an outside reference"]["detail"].startswith("PyTorch ran")


@pytest.mark.gate
@pytest.mark.parametrize("name", ["model.py:model", "model.pt2"])
def test_without_the_extra_it_says_just_that(cli, tmp_path, name):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    (tmp_path / name.removesuffix(":model")).write_text("import torch")
    ran = cli("run", name, env={"PYTHONPATH": f"{Path(__file__).parents[2]}:{tmp_path}"})
    assert (ran.status, "needs the `torch` extra" in " ".join(ran.text.split())) == (125, True)


@pytest.mark.torch
def test_a_stray_read_names_the_innermost_line_of_the_model(cli):
    ran = cli("run", f"{PROGRAMS / 'assorted.py'}:lookup", "--sanitizer=asan", "--input=2xi64=0,6")
    assert (ran.status, ran.finding["kind"]) == (1, "out-of-bounds")
    assert ran.finding["source"] == line_of("assorted.py", "embedding(index")
    assert "may print" not in ran.text


@pytest.mark.torch
def test_a_token_that_pytorch_refuses_is_the_inputs_fault(cli):
    verdict = cli("triage", SINGLE, "--input=1x16xi64=100").report["verdict"]
    assert verdict["layer"] == "input"
    assert verdict["source"] == line_of("overflow_torch.py", "self.embed(tokens)")


@pytest.mark.torch
def test_an_export_that_changes_the_result_is_neither_a_pass_nor_put_on_iree(cli):
    verdict = cli("triage", f"{PROGRAMS / 'two_faced.py'}:model", "--budget=60").report["verdict"]
    assert (verdict["layer"], verdict["kind"]) == ("undetermined", "wrong-result")
    assert "torch.export" in verdict["summary"]


@pytest.mark.torch
@pytest.mark.network
def test_swapped_halves_are_found_with_no_expected_output(cli):
    ran = cli("triage", SWAPPED, "--iree=3.3.0", *ITS_INPUTS)
    verdict = ran.report["verdict"]
    assert (ran.status, verdict["layer"], verdict["kind"]) == (1, "compiler", "wrong-result")
    assert "Against PyTorch" in ran.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param([SINGLE], id="single"),
        pytest.param([SWAPPED, "--iree=3.6.0", *ITS_INPUTS], id="the mended release"),
        pytest.param([f"{PROGRAMS / 'resnet.py'}:pretrained"], id="ResNet-18"),
    ],
)
def test_a_correct_model_has_no_fault(cli, arguments):
    pytest.importorskip("torch")
    ran = cli("triage", *arguments)
    assert (ran.status, ran.report["verdict"]["layer"]) == (0, "none"), ran.stdout
    assert used_the_reference(ran)
