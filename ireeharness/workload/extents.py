"""Lets a large input stay in its file until the runtime needs it, rather than be copied about."""

import math
import pickle
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ireeharness.host.stamps import Stamp, stamp
from ireeharness.workload.elements import Array


class _Mapping(np.memmap):
    extent: "Extent"
    file: Stamp | None
    """As it was when it was mapped."""


class Extent(NamedTuple):
    """Where in a file an array's bytes start. They lie there in order."""

    path: Path
    start: int

    def mapped(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
        mapping = _Mapping(self.path, np.uint8, "r", self.start, math.prod(shape) * dtype.itemsize)
        mapping.extent, mapping.file = Extent(self.path.resolve(), self.start), stamp(self.path)
        return np.asarray(mapping).view(dtype).reshape(shape)

    def read_into(self, target: Array) -> None:
        """Unlike a copy from the mapping, this leaves none of the file's pages in the process."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            if file.readinto(target.data) != target.nbytes:
                raise OSError(f"{self.path} has been cut short")


def of(array: Array) -> Extent | None:
    """`None` unless it is a view of what `Extent.mapped` gave, and that file is still the same."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if not (isinstance(owner, _Mapping) and array.flags.c_contiguous and array.size):
        return None
    path, start = owner.extent
    is_same = stamp(path) == owner.file and not path.is_relative_to("/dev/fd")  # ours alone
    return Extent(path, start + array.ctypes.data - owner.ctypes.data) if is_same else None


def dump(content: object, file: IO[bytes]) -> None:
    """Pickles for another process of this machine, which then maps the same files."""
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(content)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, np.ndarray) and (extent := of(value)):
            return Extent.mapped, (extent, value.dtype, value.shape)
        return NotImplemented
