"""The extension's own promises. Each script runs in a child, like all that loads IREE."""

import ast
import sys
from pathlib import Path

import pytest

from ireeharness import locations
from ireeharness.compiler.compile import compile_workload
from ireeharness.engines.embedded import build, runtimes
from ireeharness.host import child, sentinel
from ireeharness.results import Lane, Limits
from ireeharness.workload import Workload

HERE = Path(__file__).parent
PRELUDE = """
import gc, os, sys, threading, time
import numpy as np
from ireeharness.engines.embedded.session import load_extension
from ireeharness.workload.dtypes import to_hal
native = load_extension(sys.argv[1])
native.configure([], sys.argv[2:])
session = native.Session("local-task")
session.open()
ones = session.tensor([4], to_hal("f32"), np.ones(1, np.float32).view(np.uint8))
"""


@pytest.fixture
def run_script(runtime):
    def run_script(program, script, flavour="plain"):
        built = build.prepare(runtimes.inspect(runtime(flavour)))
        compiled = compile_workload(Workload("w", HERE / program, ()), Lane(), Limits())
        argv = [sys.executable, "-c", PRELUDE + script, built.extension, *compiled.modules]
        env = built.environment | sentinel.preloading(built.preload)
        ended = child.run(argv, env=env, cwd=HERE.parent.parent, timeout=120)
        assert ended.returncode == 0, ended.output
        return ended.output.strip()

    return run_script


def test_results_are_not_copied_and_outlive_the_session(run_script):
    script = """
(result,) = session.call("twice", [ones])
first, second = result.bytes(), result.bytes()
assert np.shares_memory(first, second) and not first.flags.writeable
session.close()
del session, result, ones, second
gc.collect()
print(first.view(np.float32).tolist())
"""
    assert run_script("helper.mlir", script, "asan") == "[2.0, 2.0, 2.0, 2.0]"


def test_other_threads_run_during_a_call(run_script):
    script = """
threading.Thread(target=session.call, args=("spin", [native.Handle.integer(1)])).start()
began = time.process_time()
while time.process_time() < began + 0.2:  # only the call uses the processor
    time.sleep(0.05)
print("still here", flush=True)
os._exit(0)
"""
    assert run_script("spin.mlir", script) == "still here"


def test_misuse_raises(run_script):
    script = """
stranger = native.Session("local-sync").storage(4, np.zeros(1, np.uint8))
for attempt in (
    lambda: session.call("thrice", [ones]),
    lambda: session.call("twice", []),
    lambda: session.call("twice", [native.Handle.real(1)]),
    lambda: session.call("twice", [native.Handle.null()]),
    lambda: session.call("twice", [stranger]),
    lambda: session.storage(4, np.zeros(3, np.uint8)),
    lambda: native.Handle.null().bytes(),
    lambda: native.configure([], []),
    lambda: session.close() or session.call("twice", [ones]),
):
    try:
        attempt()
    except Exception as error:
        print(type(error).__name__)
"""
    errors = ["IreeError"] * 4 + ["ValueError", "IreeError", "TypeError"] + ["IreeError"] * 2
    assert run_script("helper.mlir", script, "asan").split() == errors


def test_the_stub_names_what_the_extension_has(run_script):
    script = """
public = lambda owner: sorted(name for name in vars(owner) if name[0] != "_")
print({name: public(value) if isinstance(value, type) else [] for name, value in vars(native).items() if name[0] != "_"})
"""  # noqa: E501
    stub = ast.parse((locations.PACKAGE / "engines" / "embedded" / "_embedded.pyi").read_text())

    def members(node):
        return [n for n in node.body if hasattr(n, "name") and not n.name.startswith("_")]

    declared = {node.name: sorted(m.name for m in members(node)) for node in members(stub)}
    assert ast.literal_eval(run_script("helper.mlir", script)) == declared
