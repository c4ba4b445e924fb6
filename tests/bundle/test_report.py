"""REPORT.md claims only what its own commands do."""

import os
import re
import subprocess
import zipfile

import pytest

from ireeharness.commands.bundle import script
from ireeharness.commands.bundle.manifest import Manifest, Settings
from ireeharness.commands.bundle.steps import Steps
from ireeharness.host import releases
from tests.bundle.archives import contents, read, write
from tests.conftest import LINKER
from tests.reports.samples import RACE

DOUBLE = """\
func.func @main(%x: tensor<2x{0}>) -> tensor<2x{0}> {{
  %y = arith.addf %x, %x : tensor<2x{0}>
  return %y : tensor<2x{0}>
}}
"""


def pasted(bundle):
    """Runs the commands in REPORT.md, less the installation, in the unpacked bundle."""
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(bundle.parent)
    text = read(bundle)["REPORT.md"].decode()
    commands = re.search(r"```text\npip install .*?\n(.*?)```", text, re.DOTALL)[1]
    tools = [str(releases.get().tool(name).parent) for name in ("iree-compile", "iree-run-module")]
    env = {"PATH": os.pathsep.join([*tools, os.defpath]), **LINKER}
    folder = bundle.with_suffix("")
    done = subprocess.run(["sh", "-ec", commands], cwd=folder, env=env, capture_output=True)
    return commands, b"[FAILED]" in done.stdout, done.returncode


@pytest.mark.gate
@pytest.mark.parametrize(
    ("dtype", "expected", "flags", "fails"),
    [
        ("f32", "1000,2.5", ["--expected_f32_threshold=0.1", "--expected_rtol=0.01"], True),
        ("f32", "1090,2", ["--expected_rtol=0.1"], False),
        ("bf16", "1000,2.5", ["--expected_bf16_threshold=0.6"], False),
        ("f32", "1000.05,2", [], False),  # stock's defaults would reject it
        ("f32", "1000,2.05", [], True),
    ],
)
def test_its_commands_judge_as_we_did(cli, tmp_path, dtype, expected, flags, fails):
    (tmp_path / "p.mlir").write_text(DOUBLE.format(dtype))
    values = [f"--input=2x{dtype}=500,1", f"--expected_output=2x{dtype}={expected}"]
    made = cli("bundle", "p.mlir", *values, *flags, "--workers=1", "-o", "b.zip")
    commands, failed, status = pasted(tmp_path / "b.zip")
    assert (made.status, failed, status != 0) == (int(fails), fails, fails)
    assert all(flag in commands for flag in flags)
    assert "=host" not in commands
    assert f"cpu-features={made.lane['cpu']['features']}" in commands


def test_a_difference_from_local_sync_is_among_its_commands():
    counts = {"trials": 1, "failures": 1, "seed": 0, "version": 1}
    manifest = Manifest(workload="w", settings=Settings(iree="3.14.0"), finding=RACE, **counts)
    for checks_results in (False, True):
        plan = Steps("pip", run="--module=m", device="local-task", checks_results=checks_results)
        for text in (script.render(plan, manifest, 0), script.outline(plan, manifest, 0)):
            assert ("cmp " in text, "=local-sync" in text) == (not checks_results,) * 2


def test_a_check_writes_its_reports(cli, tmp_path):
    ran = cli("replay", write(tmp_path / "b.zip", contents()), "--check", "--html=check.html")
    assert (ran.status, ran.report["lanes"], ran.report["replay"]["checked_only"]) == (0, [], True)
    assert ran.report["notes"][0].startswith("Compile program.mlir")
    assert "nothing was run" in (tmp_path / "check.html").read_text()


def test_a_replay_says_when_its_cpu_is_not_the_senders(cli, tmp_path):
    files = contents(manifest={"cpu": {"name": "pentium", "host": True}})
    ran = cli("replay", write(tmp_path / "b.zip", files), "--yes", "--trials=1")
    assert "The sender compiled for pentium" in ran.stdout
