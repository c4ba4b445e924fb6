"""GPT-2's kernels through stock linkers and the wrapper."""

import pytest

from ireeharness.apple import command, link, xcode
from ireeharness.frontends import builtins
from ireeharness.host import releases
from ireeharness.workload.spec import BuiltinOptions
from tests.apple import support

pytestmark = pytest.mark.gate


def lower(arch, path):
    """The phases before LLVM's are the same for an architecture's four builds, so they run once."""
    program = builtins.load("gpt2-tiny", BuiltinOptions(brief=True)).program
    triple, stop = f"{arch}-apple-macos13.0", "--compile-to=executable-targets"
    done = support.compile_with(["false"], program, triple, "tsan", path, stop)
    assert done.returncode == 0, done.stdout
    return path.read_text()


@pytest.mark.parametrize("arch", ["arm64", "x86_64"])
def test_stock_linkers_fail_and_the_wrapper_links(arch, sdk, tmp_path):
    ld64 = support.from_environment("IREEHARNESS_TEST_LD64")
    runtimes = support.from_environment("IREEHARNESS_TEST_DARWIN_RUNTIMES")
    lowered = lower(arch, tmp_path / "lowered.mlir")
    for target, sanitizer in (pair for pair in support.GRID if pair[0].endswith(arch)):
        folder = tmp_path / f"{target}-{sanitizer}"
        text = lowered.replace(f"{arch}-apple-macos13.0", support.TARGETS[target].triple)
        if sanitizer == "asan":
            text = text.replace('sanitizer = "thread"', 'sanitizer = "address"')
        (tmp_path / "gpt2.mlir").write_text(text)
        captured, done = support.capture(
            *(folder, tmp_path / "gpt2.mlir", target, sanitizer),
            "--compile-from=executable-targets",
            "--iree-hal-dump-executable-binaries-to=.",
            then=support.WRAPPER,
        )
        assert done.returncode == 0, done.stdout
        support.check_dylib(next(folder.glob("*.dylib")), captured, sanitizer)

        arguments = [str(word) for word in captured.command_line(folder / "out.so")]
        system = ["-L", sdk / "usr" / "lib", *support.destination(captured)]
        for stock in ([*support.LLD, "--error-limit=0"], [ld64]):
            failed = support.execute(*stock, *system, *arguments)
            assert failed.returncode != 0
            assert {"tsan": "___tsan_func_entry", "asan": "___asan_init"}[
                sanitizer
            ] in failed.stdout

        real = captured.platform == "macos"  # the package has no runtimes for the simulator
        runtime = runtimes / support.runtime_name("macos", sanitizer) if real else None
        for linker in (releases.get().tool("iree-lld"), ld64):
            choices = xcode.Choices(sdk, runtimes if real else None, linker)
            link.link(command.parse(arguments), choices)
            support.check_dylib(folder / "out.so", captured, sanitizer, runtime, sdk)
