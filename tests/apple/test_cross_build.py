"""Our native libraries, built for arm64 macOS and the simulator by the real CMakeLists.txt."""

from pathlib import Path

import lief
import pytest

from ireeharness.apple import inspection, macho
from ireeharness.host import threads
from tests.apple import support
from tests.conftest import ROOT

pytestmark = pytest.mark.gate

LIBCXX = "/usr/lib/libc++.1.dylib"
INTERPOSED = {"sentinel": {"_pthread_create"}, "probe": {"_dlclose", "_dlsym", "_mprotect"}}


def build(tree, platform):
    support.from_environment("IREEHARNESS_TEST_LD64")
    support.on_path("clang++")
    configure = [
        *("-S", ROOT, "-B", tree, "-G", "Ninja"),
        *("--toolchain", Path(__file__).with_name("cross.cmake")),
        f"-DSIMULATOR={platform == 'ios-simulator'}",
        "-DIREEHARNESS_COMPONENTS=sentinel;probe;chaos",
        "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON",
        "-DCMAKE_SHARED_LINKER_FLAGS_NONE=-Wl,-fatal_warnings",
        "-DCMAKE_BUILD_TYPE=None",
    ]
    for arguments in (configure, ["--build", tree]):
        done = support.execute("cmake", *arguments)
        assert done.returncode == 0, done.stdout
    files = tree.glob("native/*/*.dylib")
    return {path.stem.removeprefix("libireeharness_"): macho.read(path) for path in files}


def interposed(path):
    """The section is a list of pairs: our function, then the system's, which the loader binds."""
    file = lief.MachO.parse(str(path))
    section = file.at(0).get_section("__interpose")
    assert section.segment_name.startswith("__DATA")
    bound = {binding.address: binding.symbol.name for binding in file.at(0).bindings}
    start = section.virtual_address
    return {bound[slot] for slot in range(start + 8, start + section.size, 16)}


@pytest.mark.parametrize("platform", ["macos", "ios-simulator"])
def test_the_libraries_build_and_each_import_will_be_bound(platform, tmp_path):
    stubs = support.real_sdk(platform) / "usr" / "lib"
    built = build(tmp_path, platform)
    assert built.keys() >= {"sentinel", "probe", "probe_tsan", "chaos"}
    exports = {
        support.LIBSYSTEM: support.stub_exports(stubs / "libSystem.tbd"),
        LIBCXX: support.stub_exports(stubs / "libc++.tbd"),
        built["probe"].install_name: built["probe"].exported,
    }
    for name, dylib in built.items():
        assert (dylib.arch, dylib.platform.name, dylib.signed) == ("arm64", platform, True)
        assert dylib.bindings.keys() >= dylib.undefined - {"dyld_stub_binder"}
        for symbol in dylib.undefined & dylib.bindings.keys():
            library = dylib.bindings[symbol]
            # operator new and delete are weak, so the loader looks for them in every library.
            assert symbol in exports[library or LIBCXX], f"{name} takes {symbol} from {library}"
    for name, functions in INTERPOSED.items():
        assert interposed(built[name].path) >= functions
    assert built["probe"].exported >= inspection.PROBE_CALLBACKS


def test_the_count_of_running_threads_is_read_where_the_header_has_it():
    layout, marked = threads._TASK_INFO, 0x01020304
    source = f"""#include <stddef.h>
    #include <sys/proc_info.h>
    _Static_assert(PROC_PIDTASKINFO == {threads._PROC_PIDTASKINFO}, "");
    _Static_assert(sizeof(struct proc_taskinfo) == {layout.size}, "");
    _Static_assert(offsetof(struct proc_taskinfo, pti_numrunning) == {{}}, "");"""
    offset = layout.pack(marked).index(marked.to_bytes(4, "little"))
    clang = [
        support.on_path("clang"),
        "--target=arm64-apple-macos13.0",
        "-fsyntax-only",
        "-xc",
        "-",
    ]
    clang += ["-isysroot", support.real_sdk("macos")]
    done = support.execute(*clang, input=source.format(offset))
    assert done.returncode == 0, done.stdout
