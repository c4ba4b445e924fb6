import os
import pty
import random
import stat
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ireeharness.commands.bundle import archive
from ireeharness.commands.replay import inspect, replay
from ireeharness.errors import UsageError
from tests.bundle.archives import contents, write


@pytest.fixture
def refused(tmp_path, monkeypatch):
    """Asserts that a replay stops before asking for consent, and leaves no file anywhere."""
    monkeypatch.setenv("IREEHARNESS_CACHE", str(tmp_path / "cache"))

    def check(why, files=None, **how):
        path = write(tmp_path / "bundle.zip", files or contents(), **how)
        with pytest.raises(UsageError, match=why):
            replay(path, lambda _: pytest.fail("it asked for consent"))
        assert [file for file in tmp_path.rglob("*") if not file.is_dir()] == [path]

    return check


def entry(name, mode=stat.S_IFREG, compression=zipfile.ZIP_STORED):
    info = zipfile.ZipInfo(name)
    info.external_attr, info.compress_type = mode << 16, compression
    return info


@pytest.mark.parametrize(
    "name",
    ["../x", "case/../../x", "case/../x", "{tmp}/x", "case\\..\\x", "case/.x", "C:/x", "case/a\nb"],
)
def test_no_path_escapes(refused, tmp_path, name):
    refused("not a plain one", entries=[(entry(name.format(tmp=tmp_path)), "x")])


@pytest.mark.parametrize(
    ("added", "why"),
    [
        (entry("case/link", stat.S_IFLNK), "link or a device"),
        (entry("case/pipe", stat.S_IFIFO), "link or a device"),
        (entry("case/PROGRAM.mlir"), "twice"),
        (entry("case/program.mlir/x"), "both a file and a folder"),
        (entry("other/x"), "more than one top folder"),
        (entry("case/x", compression=zipfile.ZIP_BZIP2), "compressed in a way"),
        (entry("case/extra.py"), "extra.py was added"),
    ],
)
def test_only_listed_plain_files_are_taken(refused, added, why):
    refused(why, entries=[(added, "..")])


@pytest.mark.parametrize(
    ("after", "why"),
    [
        ({"program.mlir": "other"}, "program.mlir was changed"),
        ({"manifest.json": contents(settings={"workers": 2})["manifest.json"]}, "json was changed"),
        ({"program.mlir": None}, "program.mlir was taken out"),
        ({"SHA256SUMS": None}, "not a bundle"),
        ({"SHA256SUMS": b"\xff\x00"}, "not a list of checksums"),
    ],
)
def test_tampering_is_named(refused, after, why):
    refused(why, after=after)


def test_a_truncated_or_corrupted_bundle_is_a_clear_error_or_still_whole(tmp_path):
    path = write(tmp_path / "bundle.zip", contents())
    whole, listed, draw = path.read_bytes(), inspect(path), random.Random(0)
    for size in range(0, len(whole), 37):
        path.write_bytes(whole[:size])
        with pytest.raises(UsageError, match="truncated or damaged"):
            inspect(path)
    refusals = 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ draw.randrange(1, 256)]) + whole[at + 1 :])
        try:
            assert inspect(path) == listed  # a byte that means nothing, such as a date
        except UsageError:
            refusals += 1
    assert refusals > len(whole) / 2


def test_the_unpacked_size_is_capped_before_anything_is_written(tmp_path):
    path = write(tmp_path / "bomb.zip", {**contents(), "zeros.bin": bytes(4 << 20)})
    (folder := tmp_path / "out").mkdir()
    with pytest.raises(UsageError, match=r"unpacks to 4\.0 MiB, and the limit is 1\.0 MiB"):
        archive.unpack(path, folder, 1 << 20)
    assert not any(folder.iterdir())

    lying = path.read_bytes().replace(struct.pack("<I", 4 << 20), struct.pack("<I", 10))
    path.write_bytes(lying)
    with pytest.raises(UsageError, match="damaged"):
        archive.unpack(path, folder, 1 << 20)
    assert sum(file.stat().st_size for file in folder.iterdir()) < 1 << 20


def test_the_number_of_files_is_capped(refused):
    refused("more than 20,000 files", entries=[(entry(f"case/{n}"), "") for n in range(20_001)])


@pytest.mark.parametrize(
    "files",
    [
        contents({"program": "../outside.mlir"}),
        contents({"companions": ["/outside.vmfb"]}),
        contents({"parameters": {"model": ["~/outside.irpa"]}}),
        *(
            contents(inputs=[value])
            for value in ("@../x.npy", "2xf32=@/x", "'@~/x'", "+/x.npy", "*../x", "2xf32= +../x")
        ),
        contents(inputs=[{"result_of": "main", "first": "@../x.npy"}]),
    ],
)
def test_the_workload_reads_nothing_outside_the_bundle(refused, files):
    refused("which is not in the bundle", files)


@pytest.mark.parametrize(
    "settings",
    [
        {"launcher": ["sh"]},
        {"runtime": "/opt/runtime"},
        {"environment": {"LD_PRELOAD": "x.so"}},
        {"engine": "program"},
        {"iree": "3.99 --index-url=elsewhere"},
        {"driver": "remote://elsewhere"},
        {"backend": "llvm-cpu --load=x"},
    ],
)
def test_the_manifest_has_no_place_for_commands(refused, settings):
    refused("manifest is not valid", contents(settings=settings))


@pytest.mark.parametrize("flag", ["@response-file", "/outside.mlir", "--a\n--b", "--a\x1b[2K"])
def test_a_flag_must_be_one_visible_flag(refused, flag):
    refused("is not a flag", contents({"compile_flags": [flag]}))


def test_a_later_format_is_refused(refused):
    refused("format version 2.*Upgrade", contents(manifest={"version": 2, "new": 1}))


def test_python_in_a_bundle_is_never_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    path = write(tmp_path / "b.zip", {**contents({"program": "model.py"}), "model.py": code})
    with pytest.raises(UsageError, match="is not a program"):
        replay(path, lambda _: True)
    assert not (tmp_path / "ran").exists()


def test_the_listing_names_all_that_would_run(tmp_path):
    workload = {
        "companions": ["built.vmfb"],
        "compile_flags": ["--iree-llvmcpu-embedded-linker-path=x", "--iree-opt-level=O1"],
        "cpu_flags": ["--iree-hal-dump-executable-files-to=out"],
        "run_flags": ["--executable_plugin=x.so"],
    }
    files = {**contents(workload, {"iree": "3.10.0"}), "built.vmfb": "x"}
    listing = "\n".join(inspect(write(tmp_path / "b.zip", files)))
    for words in (
        "Install IREE 3.10.0",
        "Load built.vmfb, a PREBUILT module",
        "Compile program.mlir with iree-compile, and run its native kernels",
        "RUNS A PROGRAM: --iree-llvmcpu-embedded-linker-path=x",
        "WRITES FILES: --iree-hal-dump-executable-files-to=out",
        "LOADS CODE: --executable_plugin=x.so",
        "iree-compile: --iree-opt-level=O1",
    ):
        assert words in listing


@pytest.fixture
def linking(tmp_path):
    """A bundle whose flag names a linker, and the file that this linker leaves if it runs."""
    linker, mark = tmp_path / "linker", tmp_path / "ran"
    linker.write_text(f"#!/bin/sh\ntouch '{mark}'\nexit 1\n")
    linker.chmod(0o700)
    files = contents({"compile_flags": [f"--iree-llvmcpu-embedded-linker-path={linker}"]})
    files["program.mlir"] = files["program.mlir"].replace(
        "return %x", "%y = arith.addf %x, %x : tensor<2xf32>\n return %y"
    )
    return write(tmp_path / "b.zip", files), mark


def test_nothing_runs_without_consent(cli, linking):
    path, mark = linking
    asked = cli("replay", path)
    assert (asked.status, asked.report) == (2, None)
    assert "RUNS A PROGRAM" in asked.stdout
    assert "--yes" in asked.stderr
    assert cli("replay", path, "--check").status == 0
    assert not mark.exists()
    assert "failed to link" in cli("replay", path, "--yes").text
    assert mark.exists()


@pytest.mark.parametrize(("typed", "runs"), [(b"\n", False), (b"y\n", True)])
def test_a_terminal_is_asked_and_the_default_is_no(linking, typed, runs):
    path, mark = linking
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    argv = [sys.executable, "-m", "ireeharness", "replay", path]
    done = subprocess.run(argv, stdin=theirs, capture_output=True, cwd=Path(__file__).parents[2])
    os.close(ours)
    os.close(theirs)
    assert b"Go ahead?" in done.stderr
    assert mark.exists() == runs
