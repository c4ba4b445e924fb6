"""Real applications on `iree.runtime`, and the workloads that are captured from them."""

import shutil
import signal
import sys
import textwrap
import tomllib
from pathlib import Path

import numpy as np
import psutil
import pytest

from ireeharness import api
from ireeharness.compiler.compile import compile_program
from ireeharness.compiler.tools import compiler_of
from ireeharness.workload import ResultOf, SameAs
from tests.compiler.test_own import CRASH, script
from tests.conftest import LINKER

pytestmark = pytest.mark.gate  # each starts an application

HERE = Path(__file__).parent
PYTHON = sys.executable
FOR_CPU = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"]

HEAD = """
import os, sys
import iree.runtime as rt, numpy as np

config = rt.Config("local-sync")
x = np.arange(4, dtype=np.float32)

def load(program=None, index=None):
    if index is None:
        index = rt.ParameterIndex()
        index.add_buffer("w", x + 1)
    provider = index.create_provider(scope="model")
    parameters = rt.create_io_parameters_module(config.vm_instance, provider)
    program = program or rt.VmModule.mmap(config.vm_instance, "state.vmfb")
    return rt.load_vm_modules(parameters, program, config=config)[-1]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable, value in LINKER.items():  # for the applications that compile
        monkeypatch.setenv(variable, value)
    for name in ("state", "lookup"):
        source = Path(shutil.copy(HERE / f"{name}.mlir", tmp_path))
        module = compile_program(compiler_of(api.Lane()), source, FOR_CPU, api.Limits())
        shutil.copy(module, f"{name}.vmfb")


def write(body):
    Path("app.py").write_text(HEAD + textwrap.dedent(body))


def capture(body, **options):
    write(body)
    return api.capture([PYTHON, "app.py"], Path("out"), **options)


def calls_of(workload):
    return tomllib.loads(workload.file.read_text())["calls"]


def replayed(workload):
    (lane,) = api.run(api.load(workload.file), workload.lane).lanes
    assert lane.status == "pass", lane
    return lane.outputs


def test_the_sample_is_one_repeated_call_that_overruns(cli):
    application = ["--", PYTHON, HERE / "app.py", "lookup.vmfb", 100]
    ran = cli("capture", "-o", "out", "--source=lookup.mlir", *application)
    assert (ran.status, ran.stdout.splitlines()[-1]) == (0, "ireeharness triage out/workload.toml")
    (call,) = tomllib.loads(Path("out/workload.toml").read_text())["calls"]
    assert call == {"function": "main", "inputs": ["100x32xf32=1", "4xi64=0 1 2 100"], "repeat": 50}
    assert cli("run", "out/workload.toml", "--sanitizer=asan").status == 1


@pytest.mark.slow
def test_the_sample_goes_from_capture_to_a_bundle(cli):
    for row in (99, 100):
        application = ["--", PYTHON, HERE / "app.py", "lookup.vmfb", row]
        assert "--source" in cli("capture", "-o", row, *application).stdout
        file = Path(f"{row}/workload.toml")
        file.write_text(file.read_text().replace("program.vmfb", "../lookup.mlir"))
    assert cli("run", "99/workload.toml", "--sanitizer=asan").status == 0
    verdict = cli("triage", "100/workload.toml", "--budget=60").report["verdict"]
    assert (verdict["layer"], verdict["kind"]) == ("kernel", "out-of-bounds")
    shrunk = cli("shrink", "100/workload.toml").report["shrink"]
    assert shrunk["calls"] == [50, 1]
    assert cli("bundle", shrunk["file"], "--sanitizer=asan").finding["kind"] == "out-of-bounds"


def test_a_replay_computes_what_the_application_did(cli, capfd):
    (workload,) = capture("""
        rt.flags.parse_flags("--task_topology_group_count=3")
        module = load()
        shared = rt.asdevicearray(config.device, x)
        doubled = module.add(shared, shared)
        for _ in range(3):
            total, _ = module.accumulate(doubled, 0.5, -7)
        edited = module.add(x, x)
        edited.to_host()[0] = 10
        try:
            module.add(x[:2], x)
        except ValueError:
            pass
        print(*module.add(total, edited).to_host().astype(int))
    """).workloads
    assert capfd.readouterr() == ("10 8 22 42\n", "")
    loaded = api.load(workload.file)
    assert loaded.calls[0].inputs[1] == SameAs(0)
    assert loaded.calls[1].inputs[0] == ResultOf(0)
    assert calls_of(workload)[-1]["inputs"][1] == "4xf32=10 2 4 6"
    assert (loaded.run_flags, loaded.has_expected) == (("--task_topology_group_count=3",), False)
    assert "1 call whose arguments IREE refused" in " ".join(workload.notes)
    lane = cli("run", workload.file).lane
    assert (lane["driver"], lane["outputs"]) == ("local-sync", ["4xf32=10 8 22 42"])


def test_every_way_to_load_gives_the_same_workload_and_equal_values_are_stored_once():
    captured = capture("""
        data = open("state.vmfb", "rb").read()
        rt.save_archive_file({"w": x + 1}, "weights.irpa")
        large = np.arange(1000, dtype=np.float32)
        for make in (rt.VmModule.copy_buffer, rt.VmModule.from_flatbuffer, rt.VmModule.wrap_buffer):
            aligned = rt.VmBuffer(len(data), alignment=64)
            memoryview(aligned)[:] = data
            index = rt.ParameterIndex()
            index.load("weights.irpa")
            module = load(make(config.vm_instance, aligned), index)
            module.pick(large, 0)
            module.accumulate(x, 1.0, 0)
            module.pick(large.copy(), 0)
        os.remove("weights.irpa")
    """)
    (workload,) = captured.workloads
    assert captured.notes == []
    (value,) = Path("out/values").iterdir()
    assert np.array_equal(np.load(value), np.arange(1000))
    assert replayed(workload) == ["f32=0"]


@pytest.mark.parametrize(
    ("ending", "returncode"), [("module.pick(x, 2**31 - 1)", -signal.SIGSEGV), ("os._exit(3)", 3)]
)
def test_a_sudden_end_loses_no_call(ending, returncode):
    captured = capture(f"module = load()\nmodule.add(x, x)\nmodule.pick(x, 0)\n{ending}")
    assert captured.ending.returncode == returncode
    report = api.run(api.load(captured.workloads[0].file))
    assert captured.workloads[0].calls == (3 if returncode < 0 else 2)
    assert [f.kind for f in report.lanes[0].findings] == (["crash"] if returncode < 0 else [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_hang_is_written_when_it_is_interrupted(spawn, until, number):
    write("""
        import signal
        load().add(x, x)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        open("pid", "w").write(str(os.getpid()))
        signal.pause()
    """)
    process = spawn("ireeharness", "capture", "-o", "out", "--", PYTHON, "app.py")
    pid = until(lambda: Path("pid").exists() and Path("pid").read_text())
    process.send_signal(number)
    assert process.wait() == 130
    assert len(api.load("out/workload.toml").calls) == 1
    assert not psutil.pid_exists(int(pid))


def test_a_cut_is_said_and_the_fatal_call_is_kept():
    body = "module = load()\nfor n in range(9): module.add(x + n, x)\nmodule.pick(x, 2**31 - 1)"
    (workload,) = capture(body, max_calls=3).workloads
    assert [call["function"] for call in calls_of(workload)] == ["add"] * 3 + ["pick"]
    assert "It ends after 3 calls, as --max-calls was reached." in workload.notes


def test_the_size_is_bounded():
    body = (
        "module = load()\nfor n in range(99): module.pick(np.arange(n, n + 25_000, dtype='f'), 0)"
    )
    (workload,) = capture(body, max_size=1 << 20).workloads
    assert "--max-size was reached" in " ".join(workload.notes)
    assert 1 << 19 < sum(file.stat().st_size for file in Path("out").rglob("*.*")) < 1 << 20


def test_contexts_threads_and_children_are_kept_apart():
    captured = capture("""
        import subprocess, threading
        first = load()
        first.accumulate(x, 1.0, 0)
        if sys.argv[1:]:
            first.add(x, x)
            sys.exit()
        if not (pid := os.fork()):
            first.accumulate(x, 10.0, 0)
            os._exit(0)
        os.waitpid(pid, 0)
        subprocess.run([sys.executable, __file__, "again"])
        thread = threading.Thread(target=first.accumulate, args=(x, 100.0, 0))
        thread.start()
        thread.join()
    """)
    outputs = [replayed(workload)[0] for workload in captured.workloads]
    assert outputs == ["4xf32=0 202 606 1212", "4xf32=0 2 4 6", "4xf32=0 22 66 132"]
    assert "2 threads made its calls" in " ".join(captured.workloads[0].notes)


COMPILES = {
    "string": 'data = compiler.compile_str(open("state.mlir").read(), extra_args=FLAGS)',
    "file": """
        compiler.compile_file("state.mlir", extra_args=FLAGS, output_file="made.vmfb")
        data = open("made.vmfb", "rb").read()
    """,
    "session": """
        session = Session()
        session.set_flags(*FLAGS)
        invocation, output = session.invocation(), Output.open_membuffer()
        invocation.parse_source(Source.open_file(session, "state.mlir"))
        invocation.execute()
        invocation.output_vm_bytecode(output)
        data = output.map_memory()
    """,
    "module": """
        session = Session()
        session.set_flags(*FLAGS)
        invocation, output = session.invocation(), Output.open_file("made.vmfb")
        parsed = compiler.ir.Module.parse(open("state.mlir").read(), session.context)
        invocation.import_module(parsed.operation)
        invocation.execute()
        invocation.output_vm_bytecode(output)
        output.keep().close()
        data = open("made.vmfb", "rb").read()
    """,
}


@pytest.mark.parametrize(
    "way",
    [pytest.param(way, marks=() if way == "string" else pytest.mark.gate) for way in COMPILES],
)
def test_what_it_compiles_is_kept_as_source_and_flags(way):
    flags = ["--iree-hal-target-backends=vmvx", "--iree-opt-const-eval=false"]
    captured = capture(
        f"import iree.compiler as compiler, iree.compiler.ir\nFLAGS = {flags}\n"
        f"from iree.compiler.api import *\n{textwrap.dedent(COMPILES[way])}\n"
        "load(rt.VmModule.copy_buffer(config.vm_instance, data)).accumulate(x, 1.0, 5)"
    )
    (workload,) = captured.workloads
    assert (captured.notes, workload.notes, workload.lane) == (
        [],
        (),
        api.Lane(driver="local-sync"),
    )
    loaded = api.load(workload.file)
    assert (loaded.program.name, list(loaded.compile_flags)) == ("program.mlir", flags)
    assert replayed(workload) == ["4xf32=0 2 6 12", "5"]


def test_a_compilation_that_fails_is_a_workload_too(monkeypatch, tmp_path):
    script(tmp_path / "build/iree-compile", CRASH)
    monkeypatch.setenv("IREE_TOOL_PATH", str(tmp_path / "build"))
    (workload,) = capture("""
        import iree.compiler
        iree.compiler.compile_file("lookup.mlir", target_backends=["llvm-cpu"])
    """).workloads
    report = api.run(api.load(workload.file), workload.lane)
    assert [(f.kind, f.site) for f in report.lanes[0].findings] == [("crash", "compiler")]


@pytest.mark.torch
def test_turbine_keeps_its_source_and_its_asynchronous_calls():
    captured = capture("""
        import torch
        from iree.turbine import aot, runtime

        class Model(torch.nn.Module):
            def forward(self, x):
                return x * 3

        data = aot.export(Model(), torch.ones(4)).compile(None).map_memory()
        loader = lambda device: rt.VmModule.copy_buffer(device.vm_instance, data)
        runtime.Launchable.from_vm_module(loader)(torch.arange(4.0))
    """)
    (workload,) = captured.workloads
    assert "torch.aten.mul" in api.load(workload.file).program.read_text()
    assert replayed(workload) == ["4xf32=0 3 6 9"]


def test_a_module_in_python_is_said_to_be_beyond_a_workload():
    Path("calls.mlir").write_text(
        "func.func private @mine.f()\nfunc.func @main() { call @mine.f() : () -> ()\nreturn }"
    )
    compiled = compile_program(compiler_of(api.Lane()), Path("calls.mlir"), FOR_CPU, api.Limits())
    with pytest.raises(api.CannotTest, match="calls mine, which is the application's own code"):
        capture(f"""
            class Mine:
                def __init__(self, interface): pass
                def f(self): pass
            interface = rt.PyModuleInterface("mine", Mine)
            interface.export("f", "0v_v", Mine.f)
            program = rt.VmModule.mmap(config.vm_instance, {str(compiled)!r})
            rt.load_vm_modules(interface.create(), program, config=config)[-1].main()
        """)


def test_a_shell_script_keeps_its_sitecustomize_and_the_users_files_stay(monkeypatch, tmp_path):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    Path("program.vmfb").write_text("mine")
    write("import sitecustomize\nassert sitecustomize.MINE\nload().add(x, x)")
    command = ["sh", "-c", 'cd "$PWD" && "$0" -m app', PYTHON]
    captured = api.capture(command, Path())
    assert (captured.ending.returncode, Path("program.vmfb").read_text()) == (0, "mine")
    assert replayed(captured.workloads[0]) == ["4xf32=0 2 4 6"]
    with pytest.raises(api.UsageError, match=r"workload\.toml exists"):
        api.capture(command, Path())


def test_a_recorder_that_cannot_write_does_not_disturb_the_application(capfd):
    with pytest.raises(api.CannotTest, match="exit status 0"):
        capture("""
            import glob, shutil
            module = load()
            shutil.rmtree(*glob.glob("out/.recording-*"))
            print(module.add(x, x).to_host().sum())
        """)
    assert capfd.readouterr() == ("12.0\n", "")


@pytest.mark.parametrize(
    ("command", "error", "said"),
    [
        ([PYTHON, "-c", "pass"], api.CannotTest, "no call through iree.runtime"),
        ([PYTHON, "-I", "-c", "pass"], api.CannotTest, "no Python that loaded the recorder"),
        (["missing.py"], api.UsageError, "python missing.py"),
        ([], api.UsageError, "No application"),
    ],
)
def test_nothing_to_record_is_said(command, error, said):
    with pytest.raises(error, match=said):
        api.capture(command, Path("out"))
    assert not Path("out").exists()


def test_run_advises_capture_for_python_alone(cli):
    assert "ireeharness capture -o" in cli("run", "--", PYTHON, "-c", "pass").text
    assert "capture" not in cli("run", "--", "true").text
