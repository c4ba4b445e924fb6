"""Tensors and scalars, and how `iree-run-module` spells them."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from ireeharness.errors import UsageError
from ireeharness.workload import dtypes

Array = npt.NDArray[Any]

MAX_RANK = 32
MAX_BYTES = 1 << 40
"""Larger than any machine that we run on, and small enough for NumPy to describe."""

# Small values stay in the text, where a person can read them.
_INLINE_ELEMENTS = 64
_HEADER = re.compile(r"((?:\d+x)*)([a-z]+\d+[A-Z0-9]*)")
_SEPARATORS = re.compile(r"[\s,\[\]]+")
_EXAMPLE = "Write it like 2x2xf32=1,2,3,4, or 3 for a scalar, or @file.npy."


@dataclass(frozen=True, eq=False)
class Value:
    array: Array
    """Possibly a read-only broadcast of one element, or a mapped file."""
    dtype: str
    scalar: bool = False
    """A bare number, as for an `index` argument, rather than a tensor."""
    storage: bool = False
    """Passed as a `!hal.buffer` rather than a view of one; spelled with `&`."""
    source: Path | None = None
    """The file that it was read from. A later edit of that file shows in `array`."""

    @classmethod
    def of(cls, array: npt.ArrayLike) -> "Value":
        array = np.asarray(array)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        return cls(array, dtypes.from_numpy(array.dtype))

    @property
    def type(self) -> str:
        """The shape and element type, as in `2x3xf32`."""
        return "x".join([*map(str, self.array.shape), self.dtype])

    @property
    def is_splat(self) -> bool:
        """Whether it is one element, repeated without being stored."""
        return self.array.size > 1 and not any(self.array.strides)

    def flat_bytes(self) -> npt.NDArray[np.uint8]:
        """Uncopied, if it is laid out in order."""
        return np.ascontiguousarray(self.array).reshape(-1).view(np.uint8)

    def to_bytes(self) -> bytes:
        return self.array.tobytes()

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self is NULL:
            return "NULL"
        stored = self.array.flat[:1] if self.is_splat else self.array
        return _restore, (stored, self.array.shape, self.dtype, self.scalar, self.storage)

    def spell(self, limit: int | None = None) -> str:
        """The text that `parse` reads back. With `limit`, at most that many elements are shown."""
        if self is NULL:
            return "(null)"
        size = 1 if self.is_splat else self.array.size
        shown = self.array.flat[: size if limit is None else min(size, limit)]
        text = " ".join(_spell_element(element, self.dtype) for element in shown)
        if len(shown) < size:
            text += " ..."
        return text if self.scalar else f"{'&' if self.storage else ''}{self.type}={text}"


NULL = Value(np.zeros(0, np.uint8), "x8", storage=True)
"""A null reference as an input, or a result that is not a tensor or a number."""


def _restore(stored: Array, shape: tuple[int, ...], *fields: Any) -> Value:
    return Value(stored if stored.shape == shape else np.broadcast_to(stored, shape), *fields)


def from_bytes(data: Any, shape: Iterable[int], dtype: str) -> Value:
    """A tensor over any object with the buffer protocol, without copying."""
    return Value(np.frombuffer(data, dtypes.to_numpy(dtype)).reshape(tuple(shape)), dtype)


def parse(text: str, folder: Path = Path()) -> Value:
    """Reads one value. Files are found from `folder`."""
    values = parse_all([text], folder)
    if len(values) != 1:
        raise UsageError(f"{text} holds {len(values)} arrays where one is needed", "Use @ for one.")
    return values[0]


def parse_all(texts: Iterable[str], folder: Path = Path()) -> list[Value]:
    """Reads a list of values, in which `+file` goes on where the file's last read stopped."""
    files = _Files(folder)
    values = []
    for spelled in texts:
        text = spelled.strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
            text = text[1:-1]
        if text in ("(null)", "(ignored)"):
            values.append(NULL)
        elif text.startswith(("@", "+", "*")) and not _is_number(text):
            values += files.arrays(text[0], text[1:])
        elif text.startswith("&"):
            values.append(replace(_tensor(text[1:], files), storage=True))
        elif _is_number(text) and not re.fullmatch(r"0x(b?f16|f32|f64)", text):
            values.append(_scalar(text))
        else:
            values.append(_tensor(text, files))
    return values


def spell_or_store(value: Value, store: Callable[[str], object], raw: bool = False) -> str:
    """The value as iree-run-module takes it: in full if that is short, and otherwise as a file.

    `store` writes it under a name with the given suffix, and returns that name. `raw` shuns `.npy`.
    """
    small = value.array.size <= _INLINE_ELEMENTS
    # Text would lose the bits of a NaN.
    readable = small and not (dtypes.is_float(value.dtype) and np.isnan(value.array).any())
    if readable or value.scalar or value.is_splat:
        return value.spell()
    if raw or value.storage or value.dtype.startswith((*dtypes.NOT_IN_NPY, "si")):
        return f"{'&' if value.storage else ''}{value.type}=@{store('.bin')}"
    return f"@{store('.npy')}"


def write(value: Value, path: Path, append: bool = False) -> None:
    """Writes a `.npy` file, or the raw bytes under any other name."""
    with path.expanduser().open("ab" if append else "wb") as file:
        if path.suffix == ".npy":
            np.save(file, np.require(value.array, requirements="C"))
        else:
            file.write(value.to_bytes())


def _is_number(text: str) -> bool:
    try:
        _number(text)
    except ValueError:
        return False
    return True


def _number(token: str) -> int | float:
    if "_" in token:
        raise ValueError(token)
    if "0x" in token.lower():
        return float.fromhex(token) if "p" in token.lower() else int(token, 16)
    return int(token) if token.lstrip("+-").isdigit() else float(token)


def _scalar(text: str) -> Value:
    dtype = "i64" if isinstance(_number(text), int) else "f64"
    return Value(_elements([text], dtype, text).reshape(()), dtype, scalar=True)


def _tensor(text: str, files: "_Files") -> Value:
    header, _, body = (part.strip() for part in text.partition("="))
    quoted = repr(text if len(text) < 60 else text[:57] + "...")
    if not (match := _HEADER.fullmatch(header)):
        raise UsageError(f"Cannot read the value {quoted}", _EXAMPLE)
    shape, dtype = tuple(int(size) for size in match[1].split("x")[:-1]), match[2]
    numpy_type, size = dtypes.to_numpy(dtype), math.prod(shape)
    if len(shape) > MAX_RANK or math.prod(n or 1 for n in shape) * numpy_type.itemsize > MAX_BYTES:
        raise UsageError(
            f"The value {quoted} is too large",
            f"The limits are {MAX_RANK} dimensions and 1 TiB.",
        )
    if body.startswith(("@", "+")) and not _is_number(_SEPARATORS.split(body)[0]):
        return files.raw(body[0], body[1:], shape, dtype)
    tokens = [token for token in _SEPARATORS.split(body) if token]
    elements = _elements(tokens, dtype, quoted) if tokens else np.zeros(1, numpy_type)
    if len(elements) == 1:
        return Value(np.broadcast_to(elements.reshape(()), shape), dtype)
    if len(elements) != size:
        raise UsageError(
            f"The value {quoted} has {len(elements)} elements, and its shape needs {size}",
            "Give all of them, or one to repeat.",
        )
    return Value(elements.reshape(shape), dtype)


def _elements(tokens: list[str], dtype: str, quoted: str) -> Array:
    numpy_type = dtypes.to_numpy(dtype)
    try:
        if dtype[0] in "cx":  # IREE spells these as their bytes, in hexadecimal
            data = [bytes.fromhex(token) for token in tokens]
            if any(len(element) != numpy_type.itemsize for element in data):
                raise ValueError(f"each needs {numpy_type.itemsize * 2} hexadecimal digits")
            return np.frombuffer(b"".join(data), numpy_type)
        if dtypes.is_float(dtype):
            floats = [float(_number(t) if "x" in t.lower() or "_" in t else t) for t in tokens]
            with np.errstate(over="ignore", invalid="ignore"):
                return np.array(floats).astype(numpy_type)
        return _integers(tokens, dtype)
    except (ValueError, OverflowError) as error:
        raise UsageError(
            f"The value {quoted} has an element that is not {dtype} ({error})", _EXAMPLE
        ) from error


def _integers(tokens: list[str], dtype: str) -> Array:
    numpy_type = dtypes.to_numpy(dtype)
    bits = 1 if dtype == "i1" else numpy_type.itemsize * 8
    low = 0 if dtype == "i1" or dtype[0] == "u" else -(1 << bits - 1)
    high = 1 << bits - (dtype[0] == "s")  # a signless type takes either spelling
    numbers = []
    for token in tokens:
        number = _number({"true": "1", "false": "0"}.get(token, token))
        if not isinstance(number, int) or not low <= number < high:
            raise ValueError(f"{token} is not a whole number from {low} to {high - 1}")
        numbers.append(number % (1 << bits))
    return np.array(numbers, f"u{numpy_type.itemsize}").view(numpy_type)


def _spell_element(element: Any, dtype: str) -> str:
    if dtype[0] in "cx":
        return str(element.tobytes().hex().upper())
    if dtypes.is_float(dtype):
        return str(element if dtype in ("f32", "f64") else np.float32(element)).removesuffix(".0")
    return str(int(element))


class _Files:
    """Maps the files that values name, and remembers how far each has been read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}

    def _open(self, mode: str, name: str) -> tuple[Path, int]:
        path = self._folder / Path(name).expanduser()
        if not path.is_file():
            raise UsageError(f"There is no file {path}", "Check the path after the @.")
        if mode == "@" or path not in self._offsets:
            self._offsets[path] = 0
        return path, path.stat().st_size

    def _map(self, path: Path, dtype: np.dtype[Any], count: int) -> Array:
        start, size = self._offsets[path], count * dtype.itemsize
        if start + size > (actual := path.stat().st_size):
            raise UsageError(
                f"{path} has {actual - start} bytes of data where {size} are needed",
                "Check the shape and type, and that the file is whole.",
            )
        self._offsets[path] += size
        if size == 0:
            return np.zeros(0, dtype)
        return np.asarray(np.memmap(path, np.uint8, "r", start, size)).view(dtype)

    def raw(self, mode: str, name: str, shape: tuple[int, ...], dtype: str) -> Value:
        numpy_type = dtypes.to_numpy(dtype)
        path, _ = self._open(mode, name)
        if path.suffix == ".npy":  # the way to name a type that .npy cannot, such as bf16
            array = self._next_array(path)
            opaque = array.dtype.kind in "Viu" and array.dtype.itemsize == numpy_type.itemsize
            if array.shape != shape or not (opaque or array.dtype == numpy_type):
                raise UsageError(
                    f"{path} holds {array.dtype} of shape {array.shape}, not {dtype} of {shape}",
                    f"Write just @{name} to take the file's own type.",
                )
            return Value(array.view(numpy_type), dtype, source=path)
        array = self._map(path, numpy_type, math.prod(shape)).reshape(shape)
        return Value(array, dtype, source=path)

    def arrays(self, mode: str, name: str) -> list[Value]:
        path, size = self._open(mode, name)
        arrays = [self._next_array(path)]
        while mode == "*" and self._offsets[path] < size:
            arrays.append(self._next_array(path))
        if any(array.dtype.kind == "V" for array in arrays):
            raise UsageError(
                f"{path} does not record its element type",
                f"Name it, as in {'x'.join([*map(str, arrays[0].shape), 'bf16'])}=@{name}.",
            )
        return [replace(Value.of(array), source=path) for array in arrays]

    def _next_array(self, path: Path) -> Array:
        npy = np.lib.format
        try:
            with path.open("rb") as file:
                file.seek(self._offsets[path])
                first = npy.read_magic(file) == (1, 0)
                read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
                shape, fortran, dtype = read_header(file)
                self._offsets[path] = file.tell()
            if dtype.hasobject:
                raise ValueError("it holds Python objects")
        except (OSError, ValueError, EOFError) as error:
            raise UsageError(
                f"Cannot read an array from {path}: {error}",
                f"Write it with numpy.save, or give raw bytes a type, as in 2x2xf32=@{path.name}.",
            ) from error
        array = self._map(path, dtype, math.prod(shape))
        return array.reshape(shape, order="F" if fortran else "C")
