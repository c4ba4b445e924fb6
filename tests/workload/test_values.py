import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.errors import UsageError
from ireeharness.workload import NULL, dtypes, values
from ireeharness.workload.compare import compare
from ireeharness.workload.values import parse, parse_all


@pytest.mark.parametrize(
    ("text", "kind", "elements"),
    [
        ("2x2xi32=1 2 3 4", "2x2xi32", [[1, 2], [3, 4]]),
        ("2x2xi32=[[1 2][3 4]]", "2x2xi32", [[1, 2], [3, 4]]),
        ('"2x2xi32=[1, 2], [3, 4]"', "2x2xi32", [[1, 2], [3, 4]]),
        ("3xf32=1.5", "3xf32", [1.5, 1.5, 1.5]),
        ("2xf32", "2xf32", [0, 0]),
        ("0xf32=", "0xf32", []),
        ("0xf32", "0xf32", []),
        ("f32=1e9", "f32", 1e9),
        ("2xbf16=1.5,-2", "2xbf16", [1.5, -2]),
        ("2xi1=1,0", "2xi1", [True, False]),
        ("2xi8=255,0x10", "2xi8", [-1, 16]),
        ("1xui64=18446744073709551615", "1xui64", [2**64 - 1]),
        ("1xf32=-inf", "1xf32", [-np.inf]),
        ("1xcf64=0000803F00000040", "1xcf64", [1 + 2j]),
        ("0xcf64", "0xcf64", []),
        ("3xi32=1.0,010,2.000e+00", "3xi32", [1, 8, 2]),
        ("3xf32=1.0f,010,0x1.8", "3xf32", [1, 10, 1.5]),
        ("010xi8", "8xi8", [0] * 8),
        ("2x*32=01000000", "2xx32", [1, 1]),
        ("2xf32=16777217,16777217.0000000001", "2xf32", [2**24, 2**24 + 2]),
    ],
)
def test_spellings(text, kind, elements):
    value = parse(text)
    assert (value.type, value.array.tolist(), value.scalar) == (kind, elements, False)


@pytest.mark.parametrize(("text", "number"), [("3", 3), ("-2.5", -2.5), ("+3", 3), ("0x10", 16)])
def test_a_bare_number_is_a_scalar(text, number):
    assert (parse(text).scalar, parse(text).array.item()) == (True, number)


def test_references():
    assert parse("(null)") is parse("(ignored)") is NULL
    assert parse("&4xf32").storage


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2x2xi32=1 2 3", "has 3 elements, and its shape needs 4"),
        ("2xi32=1.5", "not a whole number"),
        ("2xi32=1e3", "not a whole number"),
        ("2xi32=08", "a leading 0 means octal"),
        ("2xi32=010.0", "a leading 0 means octal"),
        ("2xf32=1;2", "1;2 is not a number"),
        ("1xui8=256", "from 0 to 255"),
        ("1xsi8=128", "from -128 to 127"),
        ("2xfloat32=1", "not a supported element type"),
        ("?xf32=1", "Cannot read"),
        ("", "Cannot read"),
        ("99999999999x99999999999xf32=0", "too large"),
        ("@missing.npy", "no file"),
    ],
)
def test_bad_values_name_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse(text)


def test_a_huge_splat_takes_no_memory_even_on_its_way_to_the_worker():
    data = pickle.dumps(parse("100000x100000xf32=7"))
    assert len(data) < 1000
    assert pickle.loads(data).spell() == "100000x100000xf32=7"


def test_npy_files(tmp_path):
    with (tmp_path / "two arrays.npy").open("wb") as file:
        np.save(file, np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)))
        np.save(file, np.float32(2.5))
    both = ["2x3xi32=0 1 2 3 4 5", "f32=2.5"]
    for texts in (["@two arrays.npy", "+two arrays.npy"], ["*two arrays.npy"]):
        assert [value.spell() for value in parse_all(texts, tmp_path)] == both


def test_raw_files_and_bf16_in_npy(tmp_path):
    np.arange(4, dtype=np.int16).tofile(tmp_path / "x.bin")
    read = parse_all(["2xi16=@x.bin", "2xi16=+x.bin"], tmp_path)
    assert [value.spell() for value in read] == ["2xi16=0 1", "2xi16=2 3"]
    with pytest.raises(UsageError, match="8 bytes of data where 10"):
        parse("5xi16=@x.bin", tmp_path)
    values.write(parse("2xbf16=1.5,3"), tmp_path / "b.npy")
    assert parse("2xbf16=@b.npy", tmp_path).spell() == "2xbf16=1.5 3"
    with pytest.raises(UsageError, match="2xbf16=@b"):
        parse("@b.npy", tmp_path)


@pytest.mark.parametrize("name", ["x.npy", "x.NPY", "x.bin", "x"])
@pytest.mark.parametrize("kind", ["<i4", ">i4", ">u4"])
def test_a_npy_file_is_known_by_its_contents(tmp_path, name, kind):
    with (tmp_path / name).open("wb") as file:
        np.save(file, np.arange(4).astype(kind))
    for text in (f"4xi32=@{name}", f"@{name}"):
        assert parse(text, tmp_path).array.tolist() == [0, 1, 2, 3]
    with pytest.raises(UsageError, match=r"holds u?int32 of shape \(4,\), not f32"):
        parse(f"4xf32=@{name}", tmp_path)


@pytest.mark.parametrize(
    ("array", "dtype", "read"),
    [
        (np.array([0x3FC0], ">u2"), "bf16", [1.5]),
        (np.array([0x3E00], "u2"), "f16", None),
        (np.array([1.5], "f2"), "bf16", None),
        (np.array([1], "f4"), "i32", None),
        (np.array([255], "u1"), "i8", [-1]),
        (np.array([-1], "i1"), "ui8", None),
        (np.array([1], "i1"), "ui8", [1]),
        (np.array([2], "u1"), "i1", None),
    ],
)
def test_a_type_reinterprets_only_bits_that_can_mean_nothing_else(tmp_path, array, dtype, read):
    np.save(tmp_path / "x.npy", array)
    if read:
        assert parse(f"1x{dtype}=@x.npy", tmp_path).array.tolist() == read
    else:
        with pytest.raises(UsageError, match=f"not {dtype}"):
            parse(f"1x{dtype}=@x.npy", tmp_path)


@pytest.mark.parametrize("spelling", ["@{}", "4xf32=@{}", "2xi8=@{}"])
@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("x.csv", b"1.0,2.0,3.0,4.0\n", "is text"),  # as long as four floats
        ("x.CSV", "größe\n1\n2\n3\n4\n5".encode(), "is text"),
        ("x.dat", "größe\n1\n2\n3\n4\n5".encode("cp1252"), "is text"),
        ("x.txt", "1 2 3 4 5".encode("utf-16"), "is text"),
        ("x.bin", b"1.000e+00\r\n2.000e+00\r\n", "is text"),
        ("x.txt", b"nan nan inf -inf nan", "is text"),
        ("x.dat", pickle.dumps(np.ones(4, np.float32)), "framework's own format"),
        ("x.dat", b"\x1f\x8b\x08" + bytes(30), "is an archive"),
        ("x.pb", bytes(range(24)), "framework's own format"),
        ("x.npz", None, "is an archive"),
        ("x.bin", None, "is an archive"),
    ],
)
def test_other_formats_are_not_taken_for_raw_bytes(tmp_path, spelling, name, data, cause):
    with (tmp_path / name).open("wb") as file:
        file.write(data) if data else np.savez(file, np.ones(4, np.float32))
    with pytest.raises(UsageError, match=cause):
        parse(spelling.format(name), tmp_path)


def test_raw_bytes_may_look_like_text(tmp_path):
    for name in ("x.bin", "prompt.txt"):
        (tmp_path / name).write_bytes(b"1 2 ")
    assert parse("2xi16=@x.bin", tmp_path).to_bytes() == b"1 2 "
    assert parse("4xi8=@prompt.txt", tmp_path).to_bytes() == b"1 2 "


def test_leftover_bytes_are_noted_with_both_sizes(tmp_path):
    np.ones(8, np.float32).tofile(tmp_path / "x.bin")
    (note,) = values.unread(parse_all(["4xf32=@x.bin"], tmp_path))
    assert "has 32 bytes, and only the first 16 were read" in note
    assert not values.unread(parse_all(["4xf32=@x.bin", "4xf32=+x.bin", "f32=@x.bin"], tmp_path))


def test_damaged_npy_files(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(100))
    whole = (tmp_path / "x.npy").read_bytes()
    for size in (0, 5, 40, len(whole) - 1):
        (tmp_path / "x.npy").write_bytes(whole[:size])
        with pytest.raises(UsageError, match=r"x\.npy"):
            parse("@x.npy", tmp_path)


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from(dtypes.NAMES))
    shape = draw(st.lists(st.integers(0, 3), max_size=3))
    size = int(np.prod(shape)) * dtypes.to_numpy(dtype).itemsize
    data = draw(st.binary(min_size=size, max_size=size))
    return values.from_bytes(bytes(b & 1 for b in data) if dtype == "i1" else data, shape, dtype)


@given(tensors())
def test_spelling_round_trips(value):
    again = parse(value.spell())
    assert again.type == value.type
    assert compare(again, value, tolerance=0.0) is None


@given(st.text("0123456789xfiub=,[] .-+e&()", max_size=14))
def test_any_text_gives_a_value_or_a_usage_error(text):
    try:
        spelled = parse(text).spell(4)
    except UsageError as error:
        spelled = error.next_step
    assert spelled


def test_a_mismatch_gives_the_index_the_count_and_the_largest_error():
    found = compare(parse("2x2xf32=1,2,3.5,9"), parse("2x2xf32=1,2,3,4"))
    assert (found.first, found.count, found.largest_error) == ((1, 0), 2, 5.0)


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        ("f32=1.00005", "f32=1", True),
        ("f32=1.001", "f32=1", False),
        ("f16=1.001", "f16=1", True),
        ("bf16=1.01", "bf16=1", True),
        ("f32=nan", "f32=nan", True),
        ("f32=nan", "f32=1", False),
        ("f32=inf", "f32=-inf", False),
        ("i32=-1", "ui32=4294967295", True),
        ("i64=9007199254740993", "i64=9007199254740992", False),
        ("f32=0.1", "f64=0.1", True),
        ("i32=3", "3", True),
        ("i32=3", "3.5", False),
        ("2xi32=1", "3xi32=1", False),
        ("i32=0", "f32=0", False),
    ],
)
def test_tolerances(actual, expected, same):
    assert (compare(parse(actual), parse(expected)) is None) == same


def test_an_exact_comparison_sees_one_bit():
    assert compare(parse("f32=0"), parse("f32=-0.0"), exact=True)
    assert not compare(parse("f32=nan"), parse("f32=nan"), exact=True)
