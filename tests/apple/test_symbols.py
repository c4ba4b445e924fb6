"""Names for the addresses in Mach-O files, and what a stack that Darwin's sentinel wrote says."""

import itertools
import struct
import subprocess
import sys
import zipfile

import lief
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.diagnostics import dump, ending, symbol_tables
from ireeharness.diagnostics.symbols import symbolize
from ireeharness.host import releases
from ireeharness.host.child import Ended
from ireeharness.results import Frame
from tests.apple import support

QUERY = support.ENTRY_POINT[1:]


def name_at(path, offset, machine="arm64"):
    return symbolize([Frame(module=str(path), offset=offset)], machine)[0].function


def functions(path):
    """By offset, read without the code under test."""
    file = lief.MachO.parse(str(path))
    image = file.at(0)
    code = image.get_section("__text")
    return {
        symbol.value - image.imagebase: symbol.name.removeprefix("_")
        for symbol in image.symbols
        if symbol.origin == symbol.ORIGIN.SYMTAB and symbol.raw_type & 0xEE == 0x0E
        if code.virtual_address <= symbol.value < code.virtual_address + code.size
    }


@pytest.fixture(scope="module")
def dylibs(kernels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dylibs")
    for arch in ("arm64", "x86_64"):
        support.raw_link(kernels(f"macos-{arch}", "plain"), folder / arch).check_returncode()
    return {path.name: path for path in folder.iterdir()}


def test_a_file_for_two_processors_gives_each_its_own_names(dylibs, tmp_path):
    header, images = struct.pack(">2I", 0xCAFEBABE, 2), b""
    for cpu, arch in ((0x01000007, "x86_64"), (0x0100000C, "arm64")):
        image = dylibs[arch].read_bytes()
        header += struct.pack(">5I", cpu, 0, 4096 + len(images), len(image), 0)
        images += image
    (fat := tmp_path / "fat").write_bytes(header.ljust(4096, b"\0") + images)
    assert functions(dylibs["arm64"]) != functions(dylibs["x86_64"])
    for arch, path in dylibs.items():
        assert QUERY in functions(path).values()
        for offset, name in functions(path).items():
            assert name_at(fat, offset + 1, arch) == name


@given(st.data())
def test_a_damaged_file_gives_names_or_none(dylibs, tmp_path_factory, data):
    image = bytearray(dylibs["arm64"].read_bytes())
    places = st.integers(0, 1000) | st.integers(len(image) - 1200, len(image) - 1)
    for place, byte in data.draw(st.dictionaries(places, st.integers(0, 255), max_size=20)).items():
        image[place] = byte
    (file := tmp_path_factory.mktemp("damaged") / "x").write_bytes(
        image[: data.draw(places) + 1200]
    )
    for offset in functions(dylibs["arm64"]):
        assert isinstance(name_at(file, offset), str | None)


@given(st.lists(st.integers(1, 1 << 30)))
def test_function_starts_are_decoded(distances):
    encoded, expected, address = b"", [], 1 << 32
    for distance in distances:
        expected.append(address := address + distance)
        groups = [distance >> shift & 0x7F for shift in range(0, distance.bit_length(), 7)]
        encoded += bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
    assert symbol_tables._addresses(encoded + b"\0\0", 1 << 32).tolist() == expected


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The native files of IREE's runtime for macOS."""
    folder = tmp_path_factory.mktemp("wheel")
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
    wanted = ["--platform=macosx_15_0_arm64", f"iree-base-runtime=={releases.installed_version()}"]
    subprocess.run([*download, *wanted, "-d", folder], check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        archive.extractall(folder)
    return folder / "iree" / "_runtime_libs"


@pytest.mark.network
def test_every_function_of_the_real_tool_gets_its_name(wheel):
    known = functions(tool := wheel / "iree-run-module")
    assert {"main", "iree_task_worker_thread_entry"} <= set(known.values())
    offsets = sorted(known)
    for offset, following in itertools.pairwise(offsets):
        assert (name := name_at(tool, offset)) == name_at(tool, following - 1)
        assert name == known[offset] or name.partition("(")[0] in known[offset][2:]  # C++
    assert name_at(tool, tool.stat().st_size - 1) is None


@pytest.mark.network
def test_a_stripped_function_does_not_get_the_name_of_the_one_before(wheel):
    known = functions(module := next(wheel.glob("_runtime.*.so")))
    file = lief.MachO.parse(str(module))
    starts = list(file.at(0).function_starts.functions)
    assert max(starts) > max(known)
    assert {at: name for at in starts if (name := name_at(module, at))} == known


KERNEL, SYSTEM, TOOL = 0x104F00000, 0x18A000000, 0x102000000
DUMP = """\
signal a 2 10
thread 1203 1 16b600000 iree-worker-0
frame {top:x}
link {link:x}
frame {caller:x}
images arm64
102000000-1020dc000 r-xp 0 0:0 0 {tool}
18a000000-18a008000 r-xp 0 0:0 0 /usr/lib/system/libsystem_platform.dylib
104f00000-104f04000 r-xp 0 0:0 0\x20
16b5e8000-16b608000 rw-p 0 0:0 0\x20
end
"""


@pytest.mark.network
def test_a_crash_on_a_worker_is_put_where_it_happened(wheel):
    tool = wheel / "iree-run-module"
    inside = {name: TOOL + offset + 8 for offset, name in functions(tool).items()}
    worker = inside["iree_task_worker_thread_entry"]
    driver = next(at for name, at in inside.items() if name.startswith("iree_hal_task_queue"))

    def crash(top, link, caller):
        stacks = dump.parse(DUMP.format(top=top, link=link, caller=caller, tool=tool))
        finding = ending.crash(Ended(-10, "", None, 0, 0, 0), stacks, "It")
        return finding.site, len(finding.stacks[0].frames)

    assert crash(worker, worker + 8, inside["iree_thread_start_routine"]) == ("scheduler", 2)
    assert crash(KERNEL + 8, inside["iree_hal_elf_executable_issue_call"], worker) == ("kernel", 3)
    assert crash(SYSTEM + 8, driver, worker) == ("runtime", 3)  # a copy
    assert crash(driver, 0x1234, worker) == ("scheduler", 2)
