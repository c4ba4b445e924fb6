"""The wrapper against real linkers, on real objects."""

import shlex
from pathlib import Path

import pytest

from ireeharness.apple import command, link, targets, xcode
from ireeharness.host import releases
from tests.apple import support
from tests.apple.support import GRID, WRAPPER, check_dylib, execute


def wrap(captured, output, linker, **choices):
    arguments = [str(word) for word in captured.command_line(output)]
    return link.link(command.parse(arguments), xcode.Choices(linker=Path(linker[0]), **choices))


@pytest.mark.parametrize("target", ["macos-arm64", "ios-simulator-x86_64"])
def test_stock_iree_compile_fails_where_the_wrapper_links(
    target, linker, program, kernels, sdk, tmp_path
):
    triple, captured = targets.TARGETS[target].triple, kernels(target, "tsan")
    stock = [*linker, *support.destination(captured), f"-L{sdk}/usr/lib"]
    stock += ["--error-limit=0"] * (linker == support.LLD)
    failed = support.compile_with(stock, program, triple, "tsan", tmp_path / "stock.vmfb")
    assert failed.returncode != 0
    assert "undefined symbol" in failed.stdout.lower()
    assert "___tsan_func_entry" in failed.stdout

    dump = f"--iree-hal-dump-executable-binaries-to={tmp_path}"
    wrapper = [*WRAPPER, "--linker", linker[0], "--sdk", sdk]
    done = support.compile_with(wrapper, program, triple, "tsan", tmp_path / "ours.vmfb", dump)
    assert done.returncode == 0, done.stdout
    (dylib,) = tmp_path.glob("*.dylib")
    check_dylib(dylib, captured, "tsan", sdk=sdk)
    assert dylib.read_bytes() in (tmp_path / "ours.vmfb").read_bytes()


@pytest.mark.parametrize(("target", "sanitizer"), GRID)
def test_without_an_sdk_the_symbols_are_left_to_the_loader(
    target, sanitizer, linker, kernels, tmp_path
):
    captured = kernels(target, sanitizer)
    notes = "\n".join(wrap(captured, tmp_path / "out.so", linker))
    bound = check_dylib(tmp_path / "out.so", captured, sanitizer)
    assert not [name for name in bound if "version_mismatch" in name]
    assert "SDK was found" in notes
    assert f"No {support.runtime_name(captured.platform, sanitizer)} was found" in notes


@pytest.mark.parametrize(("target", "sanitizer"), GRID)
def test_a_runtime_with_apples_names(target, sanitizer, linker, kernels, sdk, tmp_path):
    captured = kernels(target, sanitizer)
    runtime = support.make_runtime(tmp_path / "r t", captured, sanitizer, kernels(target, "plain"))
    before = captured.object.read_bytes()
    wrap(captured, tmp_path / "out.so", linker, sdk=sdk, runtime_dir=runtime.parent)
    check_dylib(tmp_path / "out.so", captured, sanitizer, runtime, sdk)
    assert captured.object.read_bytes() == before


@pytest.mark.gate
@pytest.mark.parametrize(("target", "sanitizer"), GRID[:4])
def test_llvms_real_runtimes(target, sanitizer, linker, kernels, tmp_path):
    folder = support.from_environment("IREEHARNESS_TEST_DARWIN_RUNTIMES")
    captured, runtime = (
        kernels(target, sanitizer),
        folder / support.runtime_name("macos", sanitizer),
    )
    wrap(captured, tmp_path / "out.so", linker, runtime_dir=folder)
    bound = check_dylib(tmp_path / "out.so", captured, sanitizer, runtime)
    assert ("___asan_version_mismatch_check_v8" in bound) == (sanitizer == "asan")

    symbols = execute(support.on_path("llvm-nm"), "-mu", tmp_path / "out.so").stdout
    assert f"___{sanitizer}_init (from {runtime.stem})" in symbols


def test_xcrun_finds_the_simulators_sdk_runtime_and_linker(kernels, sdk, tmp_path):
    captured = kernels("ios-simulator-arm64", "tsan")
    plain = kernels("ios-simulator-arm64", "plain")
    resources = tmp_path / "Xcode 26.app" / "clang"
    runtime = support.make_runtime(resources / "lib" / "darwin", captured, "tsan", plain)
    ld = support.script(tmp_path / "ld", f'echo Xcode links; exec {shlex.join(support.LLD)} "$@"')
    support.script(
        tmp_path / "bin" / "xcrun",
        f"""echo "xcodebuild: a warning about /no/such/file" >&2
        case "$*" in
          "--sdk iphonesimulator --show-sdk-path") echo "{sdk}";;
          "--sdk iphonesimulator --find ld") echo "{ld}";;
          "--sdk iphonesimulator clang -print-resource-dir") echo "{resources}";;
          *) exit 64;;
        esac""",
    )
    done = execute(
        *WRAPPER, *captured.command_line(tmp_path / "out.so"), env={"PATH": str(tmp_path / "bin")}
    )
    assert (done.returncode, done.stdout) == (0, "ireeharness-ld: Xcode links\n")
    check_dylib(tmp_path / "out.so", captured, "tsan", runtime, sdk)


def test_spaces_in_its_path_and_in_tmpdir_with_nothing_on_path(program, kernels, tmp_path):
    folder = tmp_path / "my tools - new"
    wrapper = support.script(folder / "ireeharness-ld", f'exec {shlex.join(WRAPPER)} "$@"')
    bystander = tmp_path / "my"
    bystander.write_text("the first word of the output's path")
    done = support.compile_with(
        [wrapper],
        program,
        "arm64-apple-macos13.0",
        "asan",
        tmp_path / "out.vmfb",
        f"--iree-hal-dump-executable-binaries-to={tmp_path}",
        "--iree-llvmcpu-debug-symbols=false",
        env={"PATH": "/nonexistent", "TMPDIR": str(folder)},
    )
    assert done.returncode == 0, done.stdout
    check_dylib(next(tmp_path.glob("*.dylib")), kernels("macos-arm64", "asan"), "asan")
    assert bystander.read_text() == "the first word of the output's path"


@pytest.mark.parametrize(
    ("target", "sanitizer"),
    [(target, "asan") for target in targets.TARGETS] + [("ios-simulator-arm64", "tsan")],
)
def test_the_settings_of_each_target_compile(target, sanitizer, program, tmp_path):
    flags, env, _ = targets.compile_settings(target, sanitizer)
    done = execute(
        releases.get().tool("iree-compile"),
        *(program, "-o=out.vmfb", "--iree-hal-target-backends=llvm-cpu", *flags),
        "--iree-hal-dump-executable-binaries-to=.",
        env=env,
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stdout
    if target == "linux-arm64":
        assert next(tmp_path.glob("*.so")).read_bytes()[18] == 183  # EM_AARCH64
        return
    imports = support.undefined(next(tmp_path.glob("*.dylib")))
    assert f"___{sanitizer}_init" in imports
    assert not [name for name in imports if "shadow_memory" in name or "mismatch" in name]


def test_export_links_with_the_wrapper(cli, program, tmp_path):
    options = ["--input=8xf32=1", "--input=8xf32=2", "--sanitizer=tsan", "-o", "out"]
    ran = cli("export", program, *options, "--target=ios-simulator-arm64", json_report=False)
    assert ran.status == 0, ran.text
    assert "left to the loader" in ran.text
    assert b"\xcf\xfa\xed\xfe\x0c\0\0\x01" in (tmp_path / "out" / "remainder.vmfb").read_bytes()
    refused = cli("export", program, *options, "--target=ios-arm64", json_report=False)
    assert refused.status == 2
    assert "physical iOS device" in refused.text
