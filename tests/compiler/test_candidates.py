"""Release candidates, from a folder of wheels whose tools pass on to the installed ones."""

import os
import platform
import shlex
import zipfile

import pytest

from ireeharness import api
from ireeharness.commands.bisect import between
from ireeharness.host import releases
from tests.compiler.test_own import CRASH, PASS_ON, PROGRAM, RUN

OLD, GOOD, BAD = "3.13.0rc20260801", "3.99.0rc20270105", "3.99.0rc20270106"
_TOOLS = {
    "compiler": "compiler/_mlir_libs/iree-compile",
    "runtime": "_runtime_libs/iree-run-module",
}


def wheel(folder, part, version, body=None):
    tool = _TOOLS[part]
    real = releases.get().tool(tool.rpartition("/")[2])
    name = f"iree_base_{part}-{version}"
    with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as archive:
        entry = zipfile.ZipInfo(f"iree/{tool}")
        entry.external_attr = 0o100755 << 16
        archive.writestr(entry, "#!/bin/sh\n" + (body or f'exec {shlex.quote(str(real))} "$@"'))
        about = f"Metadata-Version: 2.1\nName: iree-base-{part}\nVersion: {version}\n"
        archive.writestr(f"{name}.dist-info/METADATA", about)
        archive.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{name}.dist-info/RECORD", "")


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    monkeypatch.setenv("IREEHARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    (tmp_path / "p.mlir").write_text(PROGRAM)
    (folder := tmp_path / "nightly wheels").mkdir()
    for version in (OLD, GOOD, BAD):
        wheel(folder, "compiler", version, CRASH if version == BAD else PASS_ON)
        wheel(folder, "runtime", version)
    wheel(folder, "compiler", "3.99.0rc20270107")  # it has no runtime
    return folder


def test_a_candidate_comes_before_its_release_and_has_its_packages():
    assert between(OLD, GOOD) == [OLD, "3.13.0", "3.14.0", GOOD]
    assert releases.get(f"iree-{GOOD}").requirement("runtime") == f"iree-base-runtime=={GOOD}"
    assert releases.get("2.9.0rc20241108").requirement("compiler").startswith("iree-base-")
    with pytest.raises(api.UsageError, match="--find-links"):
        releases.get("3.3.7")


def test_a_missing_candidate_names_find_links(wheels):
    with pytest.raises(api.CannotTest, match="add --find-links"):
        releases.get(GOOD).tool("iree-compile")
    with pytest.raises(api.UsageError, match="does not exist"), api.find_links([wheels / "no"]):
        pass


@pytest.mark.gate
def test_a_release_without_a_wheel_for_this_machine_says_so(cli, wheels):
    for version in ("3.1.0", "3.2.0"):
        wheel(wheels, "compiler", version, PASS_ON)
        wheel(wheels, "runtime", version)
    for file in wheels.glob("*-3.1.0-*"):
        file.rename(str(file).replace("-any.whl", "-win_amd64.whl"))
    cause = f"no wheel of it for this machine ({platform.system()} {platform.machine()})"
    ran = cli("run", *RUN, "--iree=3.1.0", f"--find-links={wheels}")
    assert (ran.status, f"{cause}. Use 3.2.0 or later." in ran.lane["reason"]) == (125, True)
    ran = cli("bisect", *RUN, "--from=3.1.0", "--to=3.2.0", f"--find-links={wheels}")
    assert cause in " ".join(ran.text.split())


def test_a_place_lists_the_candidates_that_have_both_parts(wheels):
    with api.find_links([wheels]):
        assert releases.candidates() == [OLD, GOOD, BAD]
    assert (releases.candidates(), os.environ.get("PIP_FIND_LINKS")) == ([], None)


@pytest.mark.gate
def test_bisect_finds_the_candidate_that_broke(cli, wheels):
    ran = cli("bisect", *RUN, "--from=3.14.0", f"--to={BAD}", f"--find-links={wheels}")
    (change,) = ran.report["bisect"]["transitions"]
    assert (change["last"], change["first"], change["to"]) == (GOOD, BAD, "crash")


@pytest.mark.gate
def test_pips_own_variable_serves_for_the_runtime(cli, wheels):
    ran = cli("run", *RUN, f"--iree-runtime={OLD}", env={"PIP_FIND_LINKS": wheels.as_uri()})
    assert (ran.status, ran.lane["label"]) == (0, f"local-task, runtime {OLD}")
