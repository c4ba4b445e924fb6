"""Reads the arguments and the results of a call out of IREE's lists."""

from __future__ import annotations

from typing import Any, NamedTuple

from .journal import digest_of


class Unrecordable(Exception):
    """Its text goes on from "the call"."""


class Tensor(NamedTuple):
    address: str
    """Of its buffer. Once that is freed, another may have the same."""
    shape: list[int]
    element: int | None
    """The HAL's element type; `None` for a bare buffer."""
    data: Any
    digest: str

    @property
    def contents(self) -> tuple[object, ...]:
        return tuple(self.shape), self.element, self.digest


def read(runtime: Any, values: Any, position: int, device: Any) -> Tensor | int | float | None:
    """`None` is a null reference. `device` is needed for memory that the host cannot map."""
    value = values.get_variant(position)
    if value is None or isinstance(value, (int, float)):
        return value
    if isinstance(value, runtime.VmRef):
        if view := value.deref(runtime.HalBufferView, True):
            buffer, shape, element = view.get_buffer(), list(view.shape), int(view.element_type)
            return _tensor(runtime, buffer, view.byte_length, shape, element, device)
        if buffer := value.deref(runtime.HalBuffer, True):
            size = buffer.byte_length()
            return _tensor(runtime, buffer, size, [size], None, device)
        if "NULL" in repr(value):
            return None
    raise Unrecordable(
        f"is given something other than a tensor or a number as input {position + 1}"
    )


def address_of(held: Any) -> str:
    """Of a buffer, or of a view's. The bindings tell it only in a reference's text."""
    return repr((held.get_buffer() if hasattr(held, "get_buffer") else held).ref)


def _tensor(
    runtime: Any, buffer: Any, size: int, shape: list[int], element: int | None, device: Any
) -> Tensor:
    import numpy as np

    data: Any = b""
    if size:
        flat = runtime.HalBufferView(buffer, [size], runtime.HalElementType.UINT_8)
        if device is None:
            data = flat.map().asarray([size], np.dtype(np.uint8))
        else:
            from iree.runtime import DeviceArray

            data = DeviceArray(device, flat).to_host()
    return Tensor(address_of(buffer), shape, element, data, digest_of(data))
