"""Large inputs stay in their files, and large results cross the socket uncopied."""

import io
import pickle
import socket
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness import api
from ireeharness.engines.worker.channel import Channel
from ireeharness.engines.worker.protocol import Finished
from ireeharness.workload import NULL, Call, Value, Workload, array_files, dtypes, extents, values

COUNT = 1 << 16
DOUBLE = f"""func.func @main(%x: tensor<{COUNT}xi32>) -> tensor<{COUNT}xi32> {{
  %y = arith.addi %x, %x : tensor<{COUNT}xi32>
  return %y : tensor<{COUNT}xi32>
}}"""


@pytest.fixture
def two_arrays(tmp_path, monkeypatch):
    """A file whose arrays count as large. Returns it, and the second of them."""
    monkeypatch.setattr(array_files, "_COPIED_BYTES", 0)
    with (path := tmp_path / "x.npy").open("wb") as file:
        np.save(file, np.ones(3, np.int32))
        np.save(file, second := np.arange(COUNT, dtype=np.int32))
    return path, second


def dumped(content):
    extents.dump(content, file := io.BytesIO())
    return file.getvalue()


def test_a_view_of_a_file_is_sent_as_its_place(two_arrays):
    path, second = two_arrays
    array = values.parse_all([f"*{path}"])[1].array
    for view, in_order in ((lambda a: a, True), (lambda a: a[9:], True), (lambda a: a[::2], False)):
        assert np.array_equal(pickle.loads(data := dumped(view(array))), view(second))
        assert (len(data) < 1000) == in_order


def test_a_file_that_is_gone_is_sent_whole(two_arrays):
    path, second = two_arrays
    array = values.parse_all([f"*{path}"])[1].array
    path.unlink()
    assert np.array_equal(pickle.loads(dumped(array)), second)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere its readers share one offset")
def test_a_descriptors_name_is_not_sent(two_arrays):
    path, second = two_arrays
    with path.open("rb") as file:
        data = dumped(values.parse_all([f"*/dev/fd/{file.fileno()}"])[1].array)
    assert np.array_equal(pickle.loads(data), second)


@pytest.mark.parametrize("release", [None, pytest.param("3.3.0", marks=pytest.mark.network)])
def test_the_runtime_gets_the_files_bytes(two_arrays, tmp_path, release):
    path, second = two_arrays
    (program := tmp_path / "x.mlir").write_text(DOUBLE)
    given = values.parse_all([f"*{path}"])[1]
    assert extents.of(given.array)
    workload = Workload("x", program, (Call("main", (given,)),))
    report = api.run(workload, api.Lane(iree=release), outputs=[f"@{tmp_path / 'y.npy'}"])
    assert (report.status, report.lanes[0].engine) == ("pass", "wheel")
    assert np.array_equal(np.load(tmp_path / "y.npy"), 2 * second)


SHAPES = st.sampled_from([(), (0, 3), (2, 3), (20_000,), (3, 30_000)])


@given(st.lists(st.tuples(st.sampled_from(["f32", "i1", "bf16", "cf64", "ui8"]), SHAPES)))
def test_results_of_any_size_arrive_as_they_were_sent(kinds):
    sent = [NULL, Value(np.array(7), "i64", scalar=True)]
    for number, (dtype, shape) in enumerate(kinds[:4]):
        filled = np.random.default_rng(number).integers(0, 2, shape)
        sent.append(Value(np.asarray(filled).astype(dtypes.to_numpy(dtype)), dtype))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        sender = threading.Thread(target=Channel(theirs).send, args=[Finished(3, sent, 0.5, 9)])
        sender.start()
        got = Channel(ours).receive()
        sender.join()
    assert (got.call, got.seconds, got.resident_bytes, got.results[0]) == (3, 0.5, 9, NULL)
    for a, b in zip(got.results, sent, strict=True):
        assert (a.type, a.scalar, a.to_bytes()) == (b.type, b.scalar, b.to_bytes())


def test_a_message_that_is_cut_short_is_the_end():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        Channel(theirs).send("a message")
        ours.sendall(ours.recv(1000)[:-1])
        ours.shutdown(socket.SHUT_WR)
        with pytest.raises(EOFError):
            Channel(theirs).receive()
