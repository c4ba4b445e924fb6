"""Reading a binary: its functions, their names, its sites and their source lines."""

import shutil
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.diagnostics.code import binary, lines, naming
from ireeharness.engines.holds.sites import SiteMismatch, Sites, split
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results.report import Count
from ireeharness.trials.pinning import window

WORKER = "iree_task_worker_thread_entry"

SOURCE = """\
static inline __attribute__((always_inline)) int take(int* count) {
  return __atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST);
}
__attribute__((noinline)) int work(int* count, int* out) {
  volatile int own = take(count);
  return *out = own;
}
int puts(const char*); int main(int count, char** all) { return work(&count, &count) + puts(*all); }
"""


@pytest.fixture(scope="module")
def sites(stock):
    return Sites(naming.read(stock))


@pytest.fixture
def built(stock, tmp_path):
    def build(*flags):
        compiler = shutil.which("cc") or pytest.skip("no C compiler")
        (tmp_path / "work.c").write_text(SOURCE)
        output = tmp_path / f"my program{''.join(flags)}"
        subprocess.run([compiler, "-O1", *flags, tmp_path / "work.c", "-o", output], check=True)
        return Sites(naming.read(output))

    return build


@given(st.from_regex(r"[A-Za-z_][\w.$-]*", fullmatch=True), st.integers(0, 2**59))
def test_an_offset_is_in_hex_or_decimal(name, offset):
    assert split(f"{name}+{offset:#x}") == split(f"{name}+{offset}") == (name, offset)


@given(st.text() | st.text().map(f"{WORKER}+".__add__) | st.integers().map(f"{WORKER}+{{}}".format))
def test_any_text_is_a_site_or_a_clear_error(sites, text):
    try:
        site = sites.find(text)
    except UsageError as error:
        assert error.next_step  # noqa: PT017
    else:
        assert sites.find(site.name) == site


def test_a_site_must_begin_an_instruction_of_a_known_function(sites):
    assert sites.find(f"{WORKER}+0x1312").step > 1
    with pytest.raises(SiteMismatch, match="No instruction"):
        sites.find(f"{WORKER}+0x1313")
    with pytest.raises(SiteMismatch, match=f"Did you mean {WORKER}"):
        sites.find("iree_task_worker_thread_entri+0x1312")


def test_the_sites_are_the_accesses_that_another_thread_can_see(built):
    sites = built("-g")
    work = sites.binary.function_at(sites.find("work").address)
    atomic, store = (one for one in sites.within(work).values() if not one.calls)
    assert (atomic.atomic, store.atomic, store.writes) == (True, False, True)
    if not (inlined := lines.inlined_at(sites.binary.path, atomic.address)):
        pytest.skip("no addr2line")
    places = [(frame.function, frame.source.rpartition("/")[2]) for frame in inlined]
    assert places == [("take", "work.c:2"), ("work", "work.c:5")]


def test_a_stripped_file_has_its_functions_and_spells_sites_by_its_name(built):
    named, stripped = built(), built("-s")
    address = named.find("work").address
    function = stripped.binary.function_at(address)
    assert function == named.binary.function_at(address)._replace(name=None)
    assert not any(map(stripped.binary.function_at, stripped.binary.imports))
    assert lines.inlined_at(stripped.binary.path, address) == ()
    for site in stripped.within(function):
        assert site.name.startswith("my_program-s+0x")
        assert stripped.find(site.name) == site


def test_a_script_is_no_binary(tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\n")
    with pytest.raises(CannotTest, match="not an ELF file"):
        binary.read(tmp_path / "script")


@pytest.mark.gate
def test_names_by_likeness_are_right_where_the_truth_is_known(stock):
    other = binary.read(stock.with_name("iree-benchmark-module"))
    truth = {function.address: function.name for function in other.functions}
    nameless = tuple(function._replace(name=None) for function in other.functions)
    names = naming.match(replace(other, functions=nameless), binary.read(stock))
    assert WORKER in names.values()
    assert len(names) > 1500
    assert {address: truth[address] for address in names} == names


def test_a_window_of_several_sites_says_where_each_is(built):
    sites = built("-g")
    names = [
        *(site.name for site in sites.within(sites.binary.function_at(sites.find("work").address))),
        "main",
    ]
    found = window.describe(sites, names, Count(20, 20), Count(100, 0), [])
    assert [line for line in found.instructions if line.endswith(":")] == ["work:", "main:"]
    marked = [line for line in found.instructions if line.startswith("=>")]
    assert len(marked) == len(names)
    assert not found.source or marked[-1].endswith("; work.c:8")
