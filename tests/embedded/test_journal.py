import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.engines.embedded import journal
from ireeharness.errors import CannotTest
from ireeharness.workload.dtypes import to_hal

HEAD = b"ireeharness-journal 1\n"
# The tensor's bytes look like the records around them.
FIRST = b"begin 0\ntensor 8 %d 2 4\ndone 1\n\nother\ndone 0x1p-1\n" % to_hal("i8")
SECOND = b"begin 3\nnumber %d -5\nnumber %d -inf\ndone 0x1p+0\n" % (to_hal("i32"), to_hal("f32"))
WHOLE = HEAD + FIRST + SECOND + b"teardown\nend\n"


def read(folder, data):
    (folder / "journal").write_bytes(data)
    return journal.read(folder / "journal")


def test_a_whole_journal(tmp_path):
    found = read(tmp_path, WHOLE)
    assert (found.place, found.seconds) == ("end", {0: 0.5, 3: 1.0})
    tensor, other = found.results[0]
    assert (tensor.type, tensor.to_bytes(), other.spell()) == ("2x4xi8", b"done 1\n\n", "(null)")
    assert [value.array.item() for value in found.results[3]] == [-5, -np.inf]


def test_a_cut_anywhere_keeps_exactly_the_finished_calls(tmp_path):
    ends = {0: len(HEAD + FIRST), 3: len(HEAD + FIRST + SECOND)}
    for length in range(len(WHOLE)):
        found = read(tmp_path, WHOLE[:length])
        assert list(found.results) == [call for call, end in ends.items() if end <= length]
        assert found.place != "end"
    assert read(tmp_path, HEAD + FIRST + SECOND[:12]).place == 3
    assert journal.read(tmp_path / "absent").place == "start-up"


def test_another_version_is_refused(tmp_path):
    with pytest.raises(CannotTest, match="not version 1"):
        read(tmp_path, b"ireeharness-journal 2\n")


def test_garbage_loses_nothing_before_it(tmp_path):
    words = [b"begin", b"tensor", b"number", b"done", b"1", b"-1", b"9" * 30, b"%d" % to_hal("i8")]
    lines = st.lists(st.sampled_from(words) | st.binary(max_size=4), max_size=4).map(b" ".join)

    @given(st.lists(lines, max_size=5))
    def check(garbage):
        found = read(tmp_path, HEAD + FIRST + b"begin 1\n" + b"\n".join([*garbage, b""]))
        assert found.results[0][0].to_bytes() == b"done 1\n\n"

    check()
