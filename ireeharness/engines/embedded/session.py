"""The worker's session on our extension. Only the worker, never the harness, makes one."""

import functools
import importlib.util
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ireeharness.engines.embedded import values
from ireeharness.workload import NULL, Value, dtypes
from ireeharness.workload.binding import BoundCall

if TYPE_CHECKING:
    from ireeharness.engines.embedded import _embedded
    from ireeharness.engines.worker.session import Setup

ABOUT_THE_DEVICE = re.compile(r"creating (?:device|driver)|no driver|driver\b.*not found")
"""IREE's tooling opens the device while it loads the modules. This tells their errors apart."""


def load_extension(path: str) -> Any:
    """Imports the extension that was built for one runtime."""
    spec = importlib.util.spec_from_file_location("ireeharness.engines.embedded._embedded", path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not an extension module")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.cache
def _configured(setup: "Setup") -> Any:
    """A process can do this only once, however often it opens the device."""
    extension = load_extension(setup.runtime)
    parameters = [f"--parameters={scope}={path}" for scope, path in setup.parameters]
    extension.configure([*parameters, *setup.flags], setup.modules)
    return extension


class Session:
    """Inputs are copied once, straight into IREE's memory, since a program may write to them.

    Results are not copied.
    """

    def __init__(self, setup: "Setup") -> None:
        extension = _configured(setup)
        self._handle: type[_embedded.Handle] = extension.Handle
        self._load_error: Exception | None = None
        try:
            self._session: _embedded.Session = extension.Session(setup.device)
        except extension.IreeError as error:
            if ABOUT_THE_DEVICE.search(str(error)):
                raise
            self._load_error = error

    def reset(self) -> None:
        if self._load_error:
            raise self._load_error
        self._session.open()

    def upload(self, value: Value) -> "_embedded.Handle":
        if value is NULL:
            return self._handle.null()
        if value.scalar:
            number = values.number(value)
            whole = isinstance(number, int)
            return self._handle.integer(int(number)) if whole else self._handle.real(number)
        pattern = values.pattern(value)
        if value.storage:
            return self._session.storage(value.array.nbytes, pattern)
        return self._session.tensor(value.array.shape, dtypes.to_hal(value.dtype), pattern)

    def call(
        self, call: BoundCall, arguments: Sequence["_embedded.Handle"]
    ) -> list["_embedded.Handle"]:
        return self._session.call(call.name, arguments)

    def download(self, handle: "_embedded.Handle") -> Value:
        if (kind := handle.kind) == "tensor":
            return values.from_tensor(handle.bytes(), handle.shape, handle.element_type)
        is_number = kind == "number"
        return values.from_number(handle.number(), handle.element_type) if is_number else NULL

    def close(self) -> None:
        if not self._load_error:
            self._session.close()
            del self._session
