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
from ireeharness.host import claims
from ireeharness.locations import with_home
from ireeharness.workload import dtypes, elements
from ireeharness.workload.array_files import ArrayFiles

Array = elements.Array

MAX_RANK = 32
MAX_BYTES = 1 << 40
"""Larger than any machine that we run on, and small enough for NumPy to describe."""

# Small values stay in the text, where a person can read them.
_INLINE_ELEMENTS = 64
_HEADER = re.compile(r"((?:(?:0[0-7]{0,30}|[1-9]\d{0,30})x)*)((?:[a-z]+|\*)\d+[A-Z0-9]*)", re.ASCII)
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
    """The file that it was read from. A later edit of that file shows in a large `array`."""
    source_end: int = 0
    """The offset in that file at which it ends."""
    text: str = ""
    """A bare number as it was written."""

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
    def is_random(self) -> bool:
        """Whether it stands for a value that is yet to be made. It holds ones until then."""
        return self.text == "random"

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
        if self is RANDOM:
            return "RANDOM"
        stored = self.array.flat[:1] if self.is_splat else self.array
        fields = self.dtype, self.scalar, self.storage, None, 0, self.text
        return _restore, (stored, self.array.shape, *fields)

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

RANDOM = Value(np.zeros(0, np.uint8), "x8", text="random")
"""`--input random`: an input that is to be made, of whatever type the function takes."""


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
    files = ArrayFiles(folder)
    values = []
    for spelled in texts:
        text = spelled.strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
            text = text[1:-1]
        if text in ("(null)", "(ignored)"):
            values.append(NULL)
        elif text == "random":
            values.append(RANDOM)
        elif text.startswith(("@", "+", "*")) and not elements.is_number(text):
            values += [
                replace(Value.of(part.array), source=part.path, source_end=part.end)
                for part in files.arrays(text[0], text[1:])
            ]
        elif text.startswith("&"):
            values.append(replace(_tensor(text[1:], files), storage=True))
        elif elements.is_number(text) and text.removeprefix("0x") not in dtypes.NAMES:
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
        return _spell_for_stock(value)
    if raw or value.storage or value.dtype.startswith((*dtypes.NOT_IN_NPY, "si")):
        return f"{'&' if value.storage else ''}{value.type.replace('xx', 'x*')}=@{store('.bin')}"
    return f"@{store('.npy')}"


def write(value: Value, path: Path, append: bool = False) -> None:
    """Writes a `.npy` file, or the raw bytes under any other name."""
    claims.require_unread(with_home(path))
    with with_home(path).open("ab" if append else "wb") as file:
        if path.suffix.lower() == ".npy":
            np.save(file, np.require(value.array, requirements="C"))
        else:
            file.write(value.to_bytes())


def unread(given: Iterable[Value]) -> list[str]:
    """A note for each file that has more in it than these values took."""
    ends: dict[Path, int] = {}
    for value in given:
        if value.source:
            ends[value.source] = max(value.source_end, ends.get(value.source, 0))
    return [
        f"{path} has {size:,} bytes, and only the first {end:,} were read. Check the value's "
        "shape and type."
        for path, end in ends.items()
        if (size := path.stat().st_size) > end
    ]


def scalar_as(value: Value, dtype: str) -> Value:
    """A bare number's text, read for an argument of that type: `010` is ten only as a float."""
    return Value(_elements([value.text], dtype, value.text).reshape(()), dtype, scalar=True)


def _scalar(text: str) -> Value:
    dtype = "i64" if elements.is_integer(text) else "f64"
    return Value(_elements([text], dtype, text).reshape(()), dtype, scalar=True, text=text)


def _tensor(text: str, files: ArrayFiles) -> Value:
    header, _, body = (part.strip() for part in text.partition("="))
    quoted = repr(text if len(text) < 60 else text[:57] + "...")
    if not (match := _HEADER.fullmatch(header)):
        if header.isidentifier() and (body.startswith("@") or "=" in body):
            cause = f"Cannot read the value {quoted}: values have no names"
            raise UsageError(cause, "Give them in the order of the function's arguments.")
        raise UsageError(f"Cannot read the value {quoted}", _EXAMPLE)
    shape = tuple(elements.integer(size) for size in match[1].split("x")[:-1])
    dtype = match[2].replace("*", "x")
    numpy_type, size = dtypes.to_numpy(dtype), math.prod(shape)
    if len(shape) > MAX_RANK or math.prod(n or 1 for n in shape) * numpy_type.itemsize > MAX_BYTES:
        raise UsageError(
            f"The value {quoted} is too large",
            f"The limits are {MAX_RANK} dimensions and 1 TiB.",
        )
    if body == "random":
        return Value(np.broadcast_to(np.ones((), numpy_type), shape), dtype, text=body)
    if body.startswith(("@", "+")) and not elements.is_number(_SEPARATORS.split(body)[0]):
        part = files.typed(body[0], body[1:], shape, dtype)
        return Value(part.array, dtype, source=part.path, source_end=part.end)
    tokens = [token for token in _SEPARATORS.split(body) if token]
    given = _elements(tokens, dtype, quoted) if tokens else np.zeros(1, numpy_type)
    if len(given) == 1:
        return Value(np.broadcast_to(given.reshape(()), shape), dtype)
    if len(given) != size:
        raise UsageError(
            f"The value {quoted} has {len(given)} elements, and its shape needs {size}",
            "Give all of them, or one to repeat.",
        )
    return Value(given.reshape(shape), dtype)


def _elements(tokens: list[str], dtype: str, quoted: str) -> Array:
    try:
        return elements.read(tokens, dtype)
    except (ValueError, OverflowError) as error:
        raise UsageError(
            f"The value {quoted} has an element that is not {dtype} ({error})", _EXAMPLE
        ) from error


def _spell_for_stock(value: Value) -> str:
    """The tool takes a bool only as a byte in hexadecimal, and `x32` only as `*32`."""
    text = value.spell()
    if value.dtype == "i1" and not value.scalar:
        return re.sub(r"(?<=[= ])[01]", r"0\g<0>", text)
    return text.replace("xx", "x*", 1)


def _spell_element(element: Any, dtype: str) -> str:
    if dtype[0] in "cx":
        return str(element.tobytes().hex().upper())
    if dtypes.is_float(dtype):
        return str(element if dtype in ("f32", "f64") else np.float32(element)).removesuffix(".0")
    return str(int(element))
