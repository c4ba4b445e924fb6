"""The workflows, and the action's own script."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.reports import samples

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]

needs_actionlint = pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")

# Stands where the command would, to show what the script passes and how it takes the outcome.
RECORDER = """
import json, os, sys
json.dump(sys.argv[1:], open("arguments.json", "w"))
path = next(a for a in sys.argv if a.startswith("--json=")).removeprefix("--json=")
json.dump({"lanes": [{"status": os.environ["LANE"]}]}, open(path, "w"))
sys.exit(os.environ["LANE"] == "fail")
"""


def lint(*files):
    done = subprocess.run(["actionlint", *files], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.gate
@needs_actionlint
def test_the_workflows_pass_actionlint():
    lint(*(ROOT / ".github" / "workflows").iterdir())


@pytest.mark.gate
@needs_actionlint
def test_the_actions_steps_pass_actionlint(tmp_path):
    """actionlint reads only workflows, so the steps are put into one with the same inputs."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-24.04", "outputs": outputs, "steps": STEPS}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    (tmp_path / "action.yml").write_text(yaml.safe_dump(workflow))
    lint(tmp_path / "action.yml")


def test_no_expression_is_spliced_into_a_script():
    assert [step["name"] for step in STEPS if "${{" in step.get("run", "")] == []


def run_step(folder, program, environment, step_id="matrix", **inputs):
    """Runs a step as GitHub does, with `program` as `ireeharness`."""
    (step,) = (step for step in STEPS if step.get("id") == step_id)
    values = {name: spec["default"] for name, spec in ACTION["inputs"].items()} | inputs
    variables = {k: values[v.strip("${} ").removeprefix("inputs.")] for k, v in step["env"].items()}
    (folder / "bin").mkdir()
    (folder / "bin" / "ireeharness").write_text(f"#!/usr/bin/env python\n{program}")
    (folder / "bin" / "ireeharness").chmod(0o755)
    variables |= {
        "PATH": f"{folder}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "RUNNER_TEMP": str(folder),
        "GITHUB_OUTPUT": str(folder / "outputs"),
        "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
    }
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    variables = os.environ | variables | environment
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def test_inputs_reach_the_command_as_they_were_typed(tmp_path):
    odd = "my model $(touch spliced); *.mlir"
    arguments = f"--input=2xf32=1 2\r\n\n  --function={odd}\n"
    inputs = {"workload": odd, "arguments": arguments, "sanitizers": "asan, tsan"}
    assert run_step(tmp_path, RECORDER, {"LANE": "pass"}, **inputs).returncode == 0
    passed = json.loads((tmp_path / "arguments.json").read_text())
    assert passed[:3] == ["matrix", "--driver=local-sync,local-task,vmvx", "--sanitizer=asan,tsan"]
    assert passed[-3:] == [odd, "--input=2xf32=1 2", f"--function={odd}"]
    assert not (tmp_path / "spliced").exists()


def test_the_compiler_and_the_candidates_reach_the_command(tmp_path):
    inputs = {"compiler": "my build", "iree": "3.15.0rc20270105", "find-links": "a b\r\n\nc\n"}
    assert run_step(tmp_path, RECORDER, {"LANE": "pass"}, **inputs).returncode == 0
    assert json.loads((tmp_path / "arguments.json").read_text())[-5:-1] == [
        *("--compiler=my build", "--iree=3.15.0rc20270105", "--find-links=a b", "--find-links=c")
    ]


@pytest.mark.parametrize(
    ("inputs", "extras"),
    [
        ({}, ""),
        ({"workload": "Model.ONNX"}, "[onnx]"),
        ({"workload": "", "arguments": "--input=random\r\nmodel.pt2\r\n"}, "[torch]"),
        ({"workload": "net.py:Net", "extras": "onnx, torch"}, "[onnx,torch]"),
        ({"workload": "net.py:Net"}, "[torch]"),
        ({"workload": "step.py:step"}, ""),
        ({"workload": "aten.mlir"}, "[torch]"),
        ({"workload": "case/workload.toml"}, "[onnx]"),
    ],
)
def test_the_extras_that_the_workload_needs_are_installed(tmp_path, inputs, extras):
    files = {
        "net.py": "from torch import nn",
        "step.py": "import jax",
        "aten.mlir": "%x: !torch.vtensor<[4],f32>",
        "case/workload.toml": 'program = "p.mlir"',
        "case/p.mlir": 'torch.operator "onnx.Abs"(%x) : (!torch.vtensor<[4],f32>)',
        "stand-in/pip.py": "import sys; print(sys.argv[-1])",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    environment = {"GITHUB_ACTION_PATH": "/action", "PYTHONPATH": str(tmp_path / "stand-in")}
    done = run_step(tmp_path, "", environment, "install", **inputs)
    assert (done.returncode, done.stdout) == (0, f"/action{extras}\n"), done.stderr


@pytest.mark.parametrize(
    ("lane", "strict", "status", "annotation"),
    [
        ("pass", "true", 0, ""),
        ("fail", "false", 1, ""),
        ("skip", "false", 0, "warning"),
        ("skip", "true", 125, "error"),
        ("pass", "yes", 2, "error"),
    ],
)
def test_the_step_fails_on_a_finding_and_tells_of_a_skip(
    tmp_path, lane, strict, status, annotation
):
    done = run_step(tmp_path, RECORDER, {"LANE": lane}, **{"fail-on-skip": strict})
    assert (done.returncode, done.stdout[2:].partition("::")[0]) == (status, annotation)


def test_the_step_reports_a_real_race_on_its_line(tmp_path, case):
    path, *arguments = case("latent-scatter-race", release=None, expected=False)
    shutil.copy(path, tmp_path / "my model.mlir")
    done = run_step(
        tmp_path,
        "from ireeharness.cli.main import main\nmain()",
        {"PYTHONPATH": str(ROOT), "GITHUB_WORKSPACE": str(tmp_path)},
        workload="my model.mlir",
        drivers="local-sync",
        sanitizers="plain,tsan",
        arguments="\n".join(arguments),
    )
    assert done.returncode == 1, done.stdout + done.stderr
    outputs = dict(line.split("=", 1) for line in (tmp_path / "outputs").read_text().splitlines())
    assert len(list(Path(outputs["reports"]).iterdir())) == 4
    (result,) = json.loads(Path(outputs["sarif"]).read_text())["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (result["ruleId"], place["artifactLocation"]["uri"]) == ("race", "my%20model.mlir")
    assert place["region"]["startLine"] == samples.LINE
    assert "❌ race<br><sub>checked kernels</sub>" in (tmp_path / "summary.md").read_text()
