"""Gives the same spellings, files and thresholds to stock iree-run-module and to us.

The cases that are marked as differences are in the table of docs/pasting.md.
"""

import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ireeharness.errors import UsageError
from ireeharness.host import releases
from ireeharness.workload import dtypes
from ireeharness.workload.thresholds import Thresholds
from ireeharness.workload.values import parse, spell_or_store, write

ECHO = """util.func public @main(%x: !hal.buffer_view) -> !hal.buffer_view
    attributes {iree.abi.stub} { util.return %x : !hal.buffer_view }"""
FLOATS = ["f16", "bf16", "f32", "f64"]


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    module = tmp_path_factory.mktemp("echo") / "echo.vmfb"
    compiler = releases.get().tool("iree-compile")
    argv = [compiler, "-", "--iree-hal-target-backends=vmvx", "-o", module]
    subprocess.run(argv, input=ECHO, text=True, check=True)
    return module


@pytest.fixture
def tool(echo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start = [releases.get().tool("iree-run-module"), "--device=local-sync", f"--module={echo}"]
    return lambda *flags: subprocess.run([*start, *flags], capture_output=True, check=False)


@pytest.fixture
def both(tool, tmp_path):
    """The bytes that the tool reads for a spelling, and those that we do. `None` is a refusal."""

    def read(text):
        ran = tool(f"--input={text}", "--output=@out.bin")
        stock = None if ran.returncode else (tmp_path / "out.bin").read_bytes()
        try:
            return stock, parse(text).to_bytes()
        except UsageError:
            return stock, None

    return read


def written(value):
    def store(suffix):
        write(value, Path(f"x{suffix}"))
        return f"x{suffix}"

    return spell_or_store(value, store)


def element(rng, dtype):
    size = dtypes.to_numpy(dtype).itemsize
    if dtype == "i1":
        return rng.choice(["00", "01"])
    if dtype[0] in "cx":
        return rng.randbytes(size).hex()
    if dtypes.is_float(dtype):
        number = rng.uniform(-1, 1) * 10 ** rng.randint(-8, 5)
        forms = [
            f"{number}",
            f"{number:.3f}f",
            f"{number:.4E}",
            number.hex(),
            f"0{rng.randint(1, 99)}",
        ]
        return rng.choice([*forms, *(["inf", "-INF", "-0", "nan"] if dtype in FLOATS else [])])
    number = rng.getrandbits(min(size * 8 - 1, 30))
    sign = rng.choice(["", "-"]) if dtype[0] != "u" else ""
    return sign + rng.choice(
        [f"{number}", f"{number}.0", f"0{number:o}", hex(number), f"{number}L"]
    )


@pytest.mark.parametrize("dtype", dtypes.NAMES)
def test_spellings(both, dtype):
    rng = random.Random(dtype)
    for _ in range(6):
        shape = [rng.choice(["1", "2", "3", "010"]) for _ in range(rng.randint(dtype[0] == "x", 2))]
        size = int(np.prod([int(n, 8) for n in shape]))
        count = rng.choice([size, size, size, size, 1, 0, size + 2])
        body = rng.choice([",", " ", ", ", "]["]).join(element(rng, dtype) for _ in range(count))
        body = f"[{body}]" if body and rng.random() < 0.5 else body
        text = f"{'x'.join([*shape, dtype.replace('x', '*')])}={body}"
        stock, ours = both(text)
        assert stock == ours, text
        assert (ours is None) == (count == size + 2), text
        if ours:  # and what we write for the tool, it reads back
            assert both(written(parse(text))) == (ours, ours), text


@pytest.mark.parametrize("kind", ["f2", "f4", "f8", "i1", "u2", "i4", "i8", "?", "c8"])
def test_files(both, kind):
    rng = np.random.default_rng(ord(kind[-1]))
    array = rng.integers(0, 100, rng.integers(1, 5, 2)).astype(kind)
    np.save("x.npy", array)
    array.tofile("x.bin")
    dtype = dtypes.from_numpy(array.dtype)
    assert both("@x.npy") == both(f"{array.size}x{dtype}=@x.bin") == (array.tobytes(),) * 2
    assert both(f"1x{dtype}=@x.bin") == (array.flat[0].tobytes(),) * 2
    assert both(f"{array.size + 1}x{dtype}=@x.bin") == (None, None)


@pytest.mark.parametrize("dtype", [*FLOATS, "i32", "f8E5M2"])
def test_thresholds(tool, dtype):
    rng, outcomes = random.Random(dtype), []
    for _ in range(60):
        flags = [f"--expected_{name}_threshold={10 ** rng.uniform(-5, 0):.3g}" for name in FLOATS]
        flags += [f"--expected_rtol={10 ** rng.uniform(-6, -1):.3g}"]
        flags = rng.sample(flags, rng.randint(0, 3)) + ["--equality_mode=exact"] * (
            rng.random() < 0.1
        )
        bound = Thresholds([flag for flag in flags if "mode" not in flag]).bound(dtype) or (1, 0)
        due = rng.uniform(-1, 1) * 10 ** rng.randint(-2, 3)
        got = due + rng.choice([0, 0.5, 0.99, 1.01, -2, 9]) * (bound[0] + bound[1] * abs(due))
        if dtype == "i32":
            due, got = round(due), round(got)
        elif rng.random() < 0.25:
            due, got = (rng.choice(["nan", "inf", "-inf", "0", "-0"]) for _ in range(2))
        actual, expected = f"2x{dtype}=1,{got}", f"2x{dtype}=1,{due}"
        ran = tool(f"--input={actual}", f"--expected_output={expected}", *flags)
        matched = Thresholds(flags).compare(parse(actual), parse(expected)) is None
        assert (b"[SUCCESS]" if matched else b"[FAILED]") in ran.stdout, (actual, expected, flags)
        outcomes.append(matched)
    assert 10 < sum(outcomes) < 50


@pytest.mark.parametrize(
    "text",
    [
        "i32=1.5",
        "i32=1e3",
        "i32=08",
        "f32=1;2",
        "i32=99999999999",
        "ui32=-1",
        "4xf32=@x.csv",
        "2xi4=@x.csv",
    ],
)
def test_difference_we_refuse_what_the_tool_would_misread(both, tmp_path, text):
    (tmp_path / "x.csv").write_text("1.0,2.0,3.0,4.0\n")
    stock, ours = both(text)
    assert stock
    assert ours is None


@pytest.mark.parametrize(
    "text", ["2xi1=1,true", "2xx8=01", "i32=+1", "f32=1e-99", "@big.npy", "@columns.npy"]
)
def test_difference_we_read_what_the_tool_refuses(both, text):
    np.save("big.npy", np.ones(2, ">i4"))
    np.save("columns.npy", np.ones((2, 3), "f4", order="F"))
    stock, ours = both(text)
    assert stock is None
    assert ours


def test_difference_a_typed_npy_file_is_its_array_and_not_its_header(both):
    np.save("x.npy", np.ones(2, "f4"))
    stock, ours = both("2xf32=@x.npy")
    assert (stock[:6], ours) == (b"\x93NUMPY", np.ones(2, "f4").tobytes())


def test_difference_signedness_does_not_count(tool):
    np.save("x.npy", np.ones(2, "i4"))
    assert b"[FAILED]" in tool("--input=2xi32=1", "--expected_output=@x.npy").stdout
    assert Thresholds().compare(parse("2xi32=1"), parse("@x.npy")) is None
