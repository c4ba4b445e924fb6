import subprocess

import pytest

from ireeharness.errors import UsageError
from ireeharness.toolchain.project import build_project

# It races with no argument, overruns with one, and does neither with two. TSan can miss two
# accesses in the same instant, so they take turns on a relaxed flag, which orders nothing.
PROGRAM = """#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
static volatile long shared;
static atomic_long bumped;
static void *bump(void *unused) {
  shared++;
  atomic_store_explicit(&bumped, 1, memory_order_relaxed);
  return unused;
}
int main(int argc, char **argv) {
  pthread_t thread;
  pthread_create(&thread, 0, bump, 0);
  while (!atomic_load_explicit(&bumped, memory_order_relaxed)) {}
  if (argc == 1) shared++;
  pthread_join(thread, 0);
  volatile char *bytes = malloc(8);
  bytes[argc == 2 ? 8 : 0] = 1;
  free((void *)bytes);
  return 0;
}"""


@pytest.fixture
def project(tmp_path):
    def project(*lines):
        folder = tmp_path / "my project"
        folder.mkdir(exist_ok=True)
        (folder / "main.c").write_text(PROGRAM)
        head = ["cmake_minimum_required(VERSION 3.20)", "project(repro C)", *lines]
        (folder / "CMakeLists.txt").write_text("\n".join([*head, "add_executable(repro main.c)"]))
        return folder

    return project


@pytest.mark.parametrize(
    ("sanitizer", "arguments", "report"),
    [("tsan", [], "data race"), ("asan", ["1"], "heap-buffer-overflow")],
)
def test_the_program_is_really_checked(family, need, project, sanitizer, arguments, report):
    need(sanitizer)
    (program,) = build_project(project('set(CMAKE_C_FLAGS "-O1")'), sanitizer).programs
    faulty = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    assert report in faulty.stderr
    correct = subprocess.run([program, "1", "2"], capture_output=True, text=True, check=False)
    assert (correct.returncode, correct.stderr) == (0, "")


@pytest.mark.parametrize(
    ("line", "arguments", "place"),
    [
        ("", ["-DIREE_ENABLE_ASAN=ON", "-DIREE_ENABLE_MSAN=ON"], "--cmake-flag"),
        ('option(IREE_ENABLE_ASAN "" ON)', [], "IREE_ENABLE_ASAN in .*CMakeCache.txt"),
        ("add_compile_options(-fsanitize=address)", [], "command for .*main.c"),
    ],
)
def test_a_second_sanitizer_is_refused(need, project, line, arguments, place):
    need("tsan")
    with pytest.raises(UsageError, match=f"{place} turns on asan.*only one"):
        build_project(project(line), "tsan", cmake_arguments=arguments)


def test_flavours_do_not_share_a_tree(need, project, monkeypatch):
    need("asan")
    monkeypatch.setenv("CMAKE_TOOLCHAIN_FILE", "/not/ours.cmake")
    tree = build_project(project(), "plain").tree
    with pytest.raises(UsageError, match="not one of the asan flavour"):
        build_project(project(), "asan", tree=tree)


def test_a_broken_project_shows_the_compilers_error(need, project, tmp_path):
    need("plain")
    with pytest.raises(UsageError, match=r"no CMakeLists\.txt"):
        build_project(tmp_path, "plain")
    folder = project()
    (folder / "main.c").write_text("int main(void) { return undeclared; }")
    with pytest.raises(UsageError, match=r"main\.c:1.*undeclared"):
        build_project(folder, "plain")
