import subprocess
import sys

import pytest

from ireeharness.errors import CannotTest
from ireeharness.toolchain import sanitizers
from ireeharness.toolchain.build import flavour

# Makes the runtime leak for real: it never frees a block that is about the size of the input.
FORGETFUL = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>
void __interceptor_free(void*);
size_t __sanitizer_get_allocated_size(const void*);
int __sanitizer_get_ownership(const void*);
void free(void* block) {
  size_t size = __sanitizer_get_ownership(block) ? __sanitizer_get_allocated_size(block) : 0;
  Dl_info caller;
  if (size > 77776 && size < 78776 && dladdr(__builtin_return_address(0), &caller) &&
      strstr(caller.dli_fname, "_runtime_libs")) return;
  __interceptor_free(block);
}
"""
INPUTS = ("512xf32=1", f"{77776 // 4}xf32=1")


@pytest.fixture
def forgetful(tmp_path):
    try:
        runtime = sanitizers.asan_runtime()
    except CannotTest as error:
        pytest.skip(str(error))
    if sys.platform != "linux" or not sanitizers.can_find_leaks(runtime):
        pytest.skip("LeakSanitizer does not work here")
    library = tmp_path / "forgetful.so"
    command = [*flavour("plain").compiler.cc, "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=FORGETFUL, text=True, check=True)
    return (library, *runtime)


@pytest.mark.parametrize("engine", ["wheel", "tool"])
def test_only_the_runtimes_leaks_are_reported(run_lane, forgetful, monkeypatch, engine):
    assert run_lane("microkernel", *INPUTS, sanitizer="asan", engine=engine).findings == []
    monkeypatch.setattr(sanitizers, "asan_runtime", lambda: forgetful)
    monkeypatch.setattr(sanitizers, "can_find_leaks", lambda _: True)
    (leak,) = run_lane("microkernel", *INPUTS, sanitizer="asan", engine=engine).findings
    assert (leak.kind, leak.details["tool"]) == ("memory-growth", "LeakSanitizer")
    assert leak.details["bytes"] > 77776
