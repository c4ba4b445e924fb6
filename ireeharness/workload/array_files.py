"""Maps the `.npy` and raw files that values name, and refuses those of any other format."""

import codecs
import math
import os
import re
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ireeharness.errors import UsageError
from ireeharness.locations import with_home
from ireeharness.workload import dtypes
from ireeharness.workload.elements import Array
from ireeharness.workload.extents import Extent

# Any bytes are valid raw data, so a file of another format would be misread without an error.
_ARCHIVE, _OWN, _MEDIA = "an archive", "a framework's own format", "encoded media"
_FORMATS = {
    "text": ".csv .tsv .json",
    _ARCHIVE: ".npz .zip .gz .bz2 .xz .zst .xlsx",
    _OWN: ".pt .pth .pkl .pickle .joblib .pb .safetensors .gguf .irpa .h5 .hdf5 .mat",
    _MEDIA: ".png .jpg .jpeg .wav",
}
_STARTS = {
    rb"PK\x03\x04|\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": _ARCHIVE,
    rb"\x80[\x04\x05]\x95|\x80[\x02\x03]c(?:numpy|torch)|\x89HDF|GGUF": _OWN,
    rb"\x89PNG|\xff\xd8\xff[\xe0\xe1]": _MEDIA,
}
_RAW_SUFFIXES = (".bin", ".raw")
_SNIFFED_BYTES = 4096


class Part(NamedTuple):
    """An array, and the offset in its file at which it ends."""

    array: Array
    path: Path
    end: int


# A larger array is mapped, and reading it then gives SIGBUS if its file has been cut short.
_COPIED_BYTES = 64 << 20

# NumPy reads a header with `ast`, which fails in Python 3.11 if two threads use it at once.
_PARSING = threading.Lock()


class ArrayFiles:
    """Remembers how far each file has been read. `mode` is `@` to start again, `+` or `*`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}

    def typed(self, mode: str, name: str, shape: tuple[int, ...], dtype: str) -> Part:
        """Raw bytes, or an array of a `.npy` file that has this shape and type."""
        path, numpy_type = self._open(mode, name), dtypes.to_numpy(dtype)
        head = _head(path)
        if path.suffix.lower() == ".npy" or head.startswith(np.lib.format.MAGIC_PREFIX):
            array = self._next_array(path)
            if array.shape != shape or not _holds(array, dtype):
                raise UsageError(
                    f"{path} holds {array.dtype} of shape {array.shape}, not {dtype} of {shape}",
                    f"Write just @{name} to take the file's own type, or convert the array.",
                )
            return Part(array.view(numpy_type), path, self._offsets[path])
        count = math.prod(shape)
        # A program may take a whole file as its bytes, to decode or tokenize them.
        as_bytes = numpy_type.itemsize == 1 and count == path.stat().st_size > 1
        if not as_bytes:
            _refuse_other_formats(path, head, count * numpy_type.itemsize)
        return Part(self._map(path, numpy_type, count).reshape(shape), path, self._offsets[path])

    def arrays(self, mode: str, name: str) -> list[Part]:
        """The next array of a `.npy` file, or with `*` all the rest."""
        path, parts = self._open(mode, name), list[Part]()
        if not (head := _head(path)).startswith(np.lib.format.MAGIC_PREFIX):
            _refuse_other_formats(path, head, 0)
        while not parts or (mode == "*" and self._offsets[path] < path.stat().st_size):
            array = self._next_array(path)
            if array.dtype.kind == "V":
                raise UsageError(
                    f"{path} does not record its element type",
                    f"Name it, as in {'x'.join([*map(str, array.shape), 'bf16'])}=@{name}.",
                )
            parts.append(Part(array, path, self._offsets[path]))
        return parts

    def _open(self, mode: str, name: str) -> Path:
        path = self._folder / with_home(name)
        if not path.is_file():
            raise UsageError(f"There is no file {path}", "Check the path after the @.")
        if mode == "@" or path not in self._offsets:
            self._offsets[path] = 0
        return path

    def _map(self, path: Path, dtype: np.dtype[Any], count: int) -> Array:
        start, size = self._offsets[path], count * dtype.itemsize
        if start + size > (actual := path.stat().st_size):
            raise UsageError(
                f"{path} has {actual - start} bytes of data where {size} are needed",
                "Check the shape and type, and that the file is whole.",
            )
        self._offsets[path] += size
        if size <= _COPIED_BYTES:
            with path.open("rb") as file:
                return np.frombuffer(os.pread(file.fileno(), size, start), dtype)
        return Extent(path, start).mapped(dtype, (count,))

    def _next_array(self, path: Path) -> Array:
        """In this machine's byte order."""
        npy = np.lib.format
        try:
            with path.open("rb") as file:
                file.seek(self._offsets[path])
                first = npy.read_magic(file) == (1, 0)
                read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
                with _PARSING:
                    shape, fortran, dtype = read_header(file)
                self._offsets[path] = file.tell()
            if dtype.hasobject or dtype.names:
                raise ValueError("it holds Python objects or records")
        except (OSError, ValueError, EOFError) as error:
            raise UsageError(
                f"Cannot read an array from {path}: {error}",
                "Write each array with numpy.save, or give raw bytes a type, as in 2x2xf32=@x.bin.",
            ) from error
        array = self._map(path, dtype, math.prod(shape))
        array = array.astype(dtype.newbyteorder("="), copy=False)
        return array.reshape(shape, order="F" if fortran else "C")


def _holds(array: Array, dtype: str) -> bool:
    """Whether the array's bits mean the same, or can only have been meant, as that type."""
    wanted, kind = dtypes.to_numpy(dtype), array.dtype.kind
    if array.dtype.itemsize != wanted.itemsize:
        return False
    if array.dtype == wanted or dtype.startswith("x"):
        return True
    if dtype.startswith(dtypes.NOT_IN_NPY):
        return kind in "Viu"
    if dtypes.is_float(dtype) or kind not in "iu":
        return False
    if dtype == "i1":
        return bool((array.view(np.uint8) <= 1).all())
    return dtype.startswith("i") or bool((array.view(f"i{wanted.itemsize}") >= 0).all())


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_SNIFFED_BYTES)


def _refuse_other_formats(path: Path, head: bytes, wanted_bytes: int) -> None:
    suffix = path.suffix.lower()
    if suffix in _RAW_SUFFIXES and wanted_bytes == path.stat().st_size:
        return
    what = next((name for name, suffixes in _FORMATS.items() if suffix in suffixes.split()), None)
    what = next((name for start, name in _STARTS.items() if re.match(start, head)), what)
    if what := what or ("text" if _is_text_with_numbers(head) else None):
        raise UsageError(
            f"{path} is {what}, not a .npy file or raw bytes",
            "Load it in Python, and write each array with numpy.save. If it does hold just the raw "
            "bytes of this value, name it .bin.",
        )


def _is_text_with_numbers(head: bytes) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head[2:].replace(b"\0", b"")
    numbers = re.findall(rb"(?i)(?:\d|nan|inf)[.,;\s\]]", head)
    has_no_controls = bool(re.fullmatch(rb"[\s -\xff]+", head))
    return has_no_controls and len(numbers) >= (1 if head.isascii() else 2)
