import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from ireeharness.compiler.tools import ReleasedCompiler
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache, releases

WORKLOAD = Path(__file__).parent.parent / "run" / "counter.toml"


@pytest.fixture(autouse=True)
def cold(tmp_path, monkeypatch):
    monkeypatch.setenv("IREEHARNESS_CACHE", str(tmp_path / "a cache"))


def start():
    argv = [sys.executable, "-m", "ireeharness", "run", WORKLOAD]
    return subprocess.Popen(argv, stdout=subprocess.DEVNULL)


def test_keys_follow_contents_not_names(tmp_path):
    for name, text in (("a", "same"), ("b", "same"), ("c", "other")):
        (tmp_path / name).write_text(text)
    a, b, c = (cache.key(tmp_path / name) for name in "abc")
    assert a == b != c


def test_a_failed_build_leaves_nothing():
    def build(folder):
        (folder / "half").write_text("of it")
        raise RuntimeError

    with pytest.raises(RuntimeError):
        cache.fetch("kind", "key", "label", build)
    assert [path.suffix for path in (cache.root() / "kind").iterdir()] in ([], [".lock"])


def test_an_entry_that_was_cut_short_is_built_again():
    path = cache.store("kind", "file", b"whole")
    path.write_bytes(b"wh")
    assert cache.store("kind", "file", b"whole").read_bytes() == b"whole"


@pytest.mark.parametrize("size", [5, 17 << 20])
def test_an_entry_that_was_damaged_at_the_same_size_is_built_again(size):
    builds = []

    def build(folder):
        builds.append(folder)
        (folder / "deep").mkdir()
        (folder / "deep" / "file").write_bytes(bytes(size))

    path = cache.fetch("kind", "key", "label", build) / "deep" / "file"
    path.chmod(0o600)  # touched, but whole
    cache.fetch("kind", "key", "label", build)
    assert len(builds) == 1
    checked = path.stat()
    while path.stat().st_ctime_ns == checked.st_ctime_ns:
        with path.open("r+b") as file:
            file.write(b"x")
    os.utime(path, ns=(checked.st_atime_ns, checked.st_mtime_ns))
    cache.fetch("kind", "key", "label", build)
    assert (len(builds), any(path.read_bytes())) == (2, False)


def test_an_entry_of_an_earlier_release_is_still_found():
    path = cache.store("kind", "file", b"whole")
    path.with_name(".entry.json").write_text('{"label":"file","sizes":{"file":5}}')
    assert cache.lookup("kind", path.parent.name) == path.parent


def test_pruning_spares_what_a_live_run_has_used():
    earlier, found = cache.store("kind", "a", b""), cache.store("kind", "b", b"")
    for file in (earlier, found):
        os.utime(file.with_name(".entry.json"), (0, 0))
    with cache.in_use():
        cache.store("kind", "b", b"")
        cache.store("kind", "c", b"")
        assert [entry.label for entry in cache.prune(0)] == ["a"]
    assert {entry.label for entry in cache.prune(0)} == {"b", "c"}


def test_eight_runs_on_a_cold_cache_build_one_module():
    assert [run.wait() for run in [start() for _ in range(8)]] == [0] * 8
    assert [entry.kind for entry in cache.entries() if entry.kind != "compiler"] == ["module"]
    assert not list(cache.root().rglob("*.staging"))


def test_a_kill_in_the_middle_of_a_compile():
    with start() as run:
        while not any(c.name() == "iree-compile" for c in psutil.Process(run.pid).children()):
            assert run.poll() is None
            time.sleep(0.005)
        run.kill()
    assert {entry.kind for entry in cache.entries()} == {"compiler"}  # what is known of it
    assert list(cache.root().rglob("*.staging"))
    assert start().wait() == 0
    assert not list(cache.root().rglob("*.staging"))
    assert cache.prune(older_than=3600) == []


def test_the_command_lists_and_prunes(cli):
    old, new = cache.store("kind", "old", b"1" * 5000), cache.store("kind", "new", b"2" * 5000)
    os.utime(old.with_name(".entry.json"), (0, 0))
    assert [entry["label"] for entry in cli("cache").report["entries"]] == ["new", "old"]
    with cache.scratch() as in_use:
        assert "Removed 1 item" in cli("cache", "prune", "--max-size=8KiB").stdout
        assert (old.exists(), new.exists(), in_use.exists()) == (False, True, True)
    cli("cache", "prune", "--all")
    assert cache.entries() == []


def test_an_unwritable_cache_says_how_to_move_it(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IREEHARNESS_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(CannotTest, match="IREEHARNESS_CACHE"):
        cache.store("kind", "file", b"")


def test_releases_are_ordered_and_checked():
    assert len(releases.KNOWN) == 32
    assert sorted(releases.KNOWN, key=releases.order) == list(releases.KNOWN)
    assert releases.get("v3.9").version == "3.9.0"
    with pytest.raises(UsageError, match="Choose from"):
        releases.get("3.7.1")  # it has a compiler, but no runtime


def test_a_compiler_is_known_by_its_contents(tmp_path):
    class Built(ReleasedCompiler):
        def tool(self, name):
            return tmp_path / name

    (tmp_path / "iree-compile").write_text("the same")
    seen = []
    for library in ("one", "another", "one"):
        (tmp_path / "libIREECompiler.so").write_text(library)
        seen.append(Built(releases.get()).fingerprint)
    assert seen[0] == seen[2] != seen[1]
