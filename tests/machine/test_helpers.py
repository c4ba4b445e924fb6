"""A helper may meet a limit on memory and fail between two of our samples, and not say why."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore some limits")

LIMIT = 1 << 30
HELPER = """\
import ctypes, mmap, pkgutil, sys
from ireeharness.errors import CannotTest, HarnessError, UsageError

def fail(how, size):
    taken = mmap.mmap(-1, size, mmap.MAP_PRIVATE)  # the traceback keeps it
    if how == "crash":
        ctypes.string_at(8)
    raise {"raise": KeyError, "decline": CannotTest, "object": UsageError}[how]("no reason")

if __name__ == "__main__":
    call, how, size = sys.argv[1:]
    try:
        pkgutil.resolve_name(f"ireeharness.host.{call}")("helper:fail", how=how, size=int(size))
    except HarnessError as error:
        print(type(error).__name__, error)
"""
COLD, WARM = "python:call_in_child", "warm:call_in_warm_child"


@pytest.fixture
def error_of(spawn, tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)

    def run(call, flag, how, size):
        script = f'ulimit {flag} {LIMIT >> 10}; PYTHONPATH="$PYTHONPATH:$PWD" exec "$@"'
        process = spawn("helper", call, how, size, under=["bash", "-c", script, "-"])
        assert process.wait() == 0, process.log.read_text()
        return process.log.read_text()

    return run


@pytest.mark.parametrize("how", ["crash", "raise", "decline"])
@pytest.mark.parametrize(("call", "flag"), [(COLD, "-v"), (WARM, "-v"), (WARM, "-d")])
def test_a_failure_is_put_on_the_limit_only_when_near_it(error_of, call, flag, how):
    near = error_of(call, flag, how, LIMIT - (128 << 20))
    assert near.startswith("MachineTrouble")
    assert f"`ulimit {flag}`" in near
    far = error_of(call, flag, how, LIMIT // 2)
    assert far.startswith("CannotTest")
    assert ("SIGSEGV" if how == "crash" else "no reason") in far


def test_the_users_mistake_stays_theirs_near_the_limit(error_of):
    assert error_of(WARM, "-v", "object", LIMIT - (128 << 20)) == "UsageError no reason\n"
