"""Carries messages between the harness and its worker, without copying their large arrays."""

import pickle
import socket
import struct
from typing import Any

import numpy as np

_HEADER = struct.Struct("QQ")
"""The pickle's size and the number of large arrays. Their sizes, it and their bytes follow."""

# A smaller array goes within the pickle, which saves system calls.
_LARGE_BYTES = 64 << 10


class Channel:
    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self.last_size = 0
        """The bytes of the message that was received last."""

    def send(self, message: object) -> None:
        large: list[memoryview] = []

        def stays_within(buffer: pickle.PickleBuffer) -> bool:
            if not (small := buffer.raw().nbytes < _LARGE_BYTES):
                large.append(buffer.raw())
            return small

        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_within)
        sizes = struct.pack(f"{len(large)}Q", *map(len, large))
        self.socket.sendall(_HEADER.pack(len(data), len(large)) + sizes + data)
        for buffer in large:
            self.socket.sendall(buffer)

    def receive(self) -> Any:
        """Raises `EOFError` if the other end has gone, also within a message."""
        size, count = _HEADER.unpack(self._read(_HEADER.size))
        data = self._read(8 * count + size)
        sizes = struct.unpack_from(f"{count}Q", data)
        self.last_size = size + sum(sizes)
        return pickle.loads(data[8 * count :], buffers=[self._read(each) for each in sizes])

    def _read(self, size: int) -> memoryview:
        left = whole = np.empty(size, np.uint8).data
        while left:
            if not (received := self.socket.recv_into(left)):
                raise EOFError
            left = left[received:]
        return whole
