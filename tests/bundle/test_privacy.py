import zipfile

import pytest

from ireeharness.commands.bundle.privacy import Scrubber
from ireeharness.host import child, releases
from tests.bundle.archives import read
from tests.conftest import LINKER

LOCATED = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32> loc("/home/someone/secret project/model.py":41:2)
  return %y : tensor<4xf32>
} loc("/Users/someone/secret/model.py":40:0)
"""


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("at /home/someone/work/model.py:41", "at model.py:41"),
        ("(/Users/someone/venv/lib/_runtime.so+0x1f)", "(_runtime.so+0x1f)"),
        ("in ~/work/a.mlir and /data/team/b.mlir", "in a.mlir and b.mlir"),
        (r"C:\Users\someone\work\a.mlir", "a.mlir"),
        ("cwd is /home/someone", "cwd is ."),
        (
            "/a/b/m.onnx: one of the nodes /up/1/Pad (onnx.Pad), /up/2/Add (onnx.Add) at /a/b/c",
            "m.onnx: one of the nodes /up/1/Pad (onnx.Pad), /up/2/Add (onnx.Add) at c",
        ),
        ("BUILD_HOST=box7 and hunter2-hunter2", "[removed] and [removed]"),
        ("/usr/lib/libc.so.6 jit(f)/add/mul iree/task/worker.c:3 1/4", None),
    ],
)
def test_text_loses_folders_and_variables(monkeypatch, text, left):
    monkeypatch.setenv("BUILD_HOST", "box7")
    monkeypatch.setenv("HUB_TOKEN", "hunter2-hunter2")
    assert Scrubber().text(text) == (left or text)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("program.mlir", None),
        ("program.mlirbc", ["iree-opt", "--emit-bytecode"]),
        ("program.vmfb", ["iree-compile", "--iree-hal-target-backends=llvm-cpu"]),
    ],
)
def test_no_home_path_is_left_in_any_kind_of_program(cli, tmp_path, name, flags):
    (source := tmp_path / "program.mlir").write_text(LOCATED)
    if flags:
        child.run(
            [releases.get().tool(flags[0]), source, *flags[1:], "-o", tmp_path / name], env=LINKER
        )
    assert b"/someone/secret" in (tmp_path / name).read_bytes()
    wrong = ("--input=4xf32=1", "--expected-output=4xf32=3")
    made = cli(
        "bundle", tmp_path / name, *wrong, "-o", "b.zip", env={"MY_TOKEN": "hunter2-hunter2"}
    )
    assert made.report["bundle"]["stock_tools"] is True  # it still runs, and still fails
    for member, data in read(tmp_path / "b.zip").items():
        for private in (b"someone", b"secret", b"hunter2", bytes(tmp_path), bytes(tmp_path.home())):
            assert private not in data, member
    if name.endswith(".vmfb"):
        (tmp_path / "packed.vmfb").write_bytes(read(tmp_path / "b.zip")[name])
        with zipfile.ZipFile(tmp_path / "packed.vmfb") as module:
            assert module.testzip() is None


def test_a_program_is_packed_without_its_byte_order_mark(tmp_path):
    (tmp_path / "a.mlir").write_text("module {}\n", encoding="utf-8-sig")
    Scrubber().copy(tmp_path / "a.mlir", tmp_path / "b.mlir")
    assert (tmp_path / "b.mlir").read_bytes() == b"module {}\n"
