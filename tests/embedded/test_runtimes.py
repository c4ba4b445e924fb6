"""Reading what `--runtime` names. Only the last test needs a real runtime."""

import shutil
import subprocess

import pytest

from ireeharness.engines.embedded import build, runtimes
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import releases

OPTIONS = {"plain": [], "asan": ["-fsanitize=address"], "tsan": ["-fsanitize=thread"]}

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def package(folder, **libraries):
    """An installed prefix's CMake package, around libraries of one function and no headers."""
    (cmake := folder / "lib/cmake/IREE").mkdir(parents=True)
    (cmake / "IREERuntimeConfig.cmake").touch()
    lines = ['get_filename_component(_IMPORT_PREFIX "${_IMPORT_PREFIX}" PATH)'] * 3
    for name, flavour in libraries.items():
        command = ["cc", "-c", "-x", "c", "-", "-o", "x.o", *OPTIONS[flavour]]
        subprocess.run(command, input=b"int f(int *p) { return *p; }", cwd=folder, check=True)
        subprocess.run(["ar", "rc", f"lib/libiree_{name}.a", "x.o"], cwd=folder, check=True)
        lines.append(f'  IMPORTED_LOCATION_RELEASE "${{_IMPORT_PREFIX}}/lib/libiree_{name}.a"')
    (cmake / "IREETargets-Runtime.cmake").write_text("\n".join(lines))
    return folder


def test_the_flavour_comes_from_the_libraries(tmp_path):
    prefix = package(tmp_path / "asan build", hal_hal="tsan", task_task="tsan")
    for path in (prefix, prefix / "lib/cmake/IREE"):
        found = runtimes.inspect(path)
        assert (found.sanitizer, found.cmake_dir) == ("tsan", prefix / "lib/cmake/IREE")
    with pytest.raises(UsageError, match="built with tsan, but the lane is asan"):
        runtimes.require(prefix, "asan")


def test_mixed_flavours_are_refused(tmp_path):
    with pytest.raises(UsageError, match=r"mixes flavours.*task_task\.a is plain"):
        runtimes.inspect(package(tmp_path / "a", hal_hal="tsan", task_task="plain"))
    options = "IREE_ENABLE_ASAN:BOOL=ON\nIREE_ENABLE_MSAN:BOOL=ON\nIREE_ENABLE_TSAN:BOOL=ON\n"
    (tmp_path / "CMakeCache.txt").write_text(options)
    with pytest.raises(UsageError, match="asan and msan and tsan at once"):
        runtimes.inspect(tmp_path)


def test_one_runtime_for_each_flavour(tmp_path):
    a, b, c = (
        package(tmp_path / n, hal_hal=f) for n, f in {"a": "asan", "b": "tsan", "c": "asan"}.items()
    )
    assert {f: r.path for f, r in runtimes.by_flavour([a, b, a]).items()} == {"asan": a, "tsan": b}
    with pytest.raises(UsageError, match="both built with asan"):
        runtimes.by_flavour([a, b, c])


def test_what_is_no_runtime_is_refused(tmp_path):
    cases = {
        tmp_path / "absent": "There is no runtime",
        package(tmp_path / "unbuilt"): "libraries are missing",
        tmp_path: "is not an IREE runtime",
        shutil.which("true"): "is not an executable iree-run-module",
    }
    for path, reason in cases.items():
        with pytest.raises(UsageError, match=reason):
            runtimes.inspect(path)


def test_a_runtime_that_does_not_build_is_a_skip_with_the_error(tmp_path):
    found = runtimes.inspect(package(tmp_path / "bare", hal_hal="plain"))
    with pytest.raises(CannotTest, match=r"(?s)against the runtime.*iree/.*Install the runtime's"):
        _ = build.prepare(found).runner


def test_a_lone_tool_runs_on_the_tool_engine(cli, request):
    tool = releases.get().tool("iree-run-module")
    arguments = [request.path.with_name("helper.mlir"), "--input=4xf32=2", f"--runtime={tool}"]
    ran = cli("run", *arguments)
    assert (ran.status, ran.lane["engine"], ran.lane["outputs"]) == (0, "tool", ["4xf32=4 4 4 4"])
    assert cli("run", *arguments, "--sanitizer=tsan").status == 2
    assert cli("run", *arguments, "--engine=embedded").status == 125
    assert cli("run", *arguments[:2], "--engine=runner").status == 125


@pytest.mark.parametrize("sanitizer", OPTIONS)
def test_real_runtimes(runtime, sanitizer):
    found = runtimes.inspect(runtime(sanitizer))
    assert found.sanitizer == sanitizer
    assert "bytecode" in found.version
