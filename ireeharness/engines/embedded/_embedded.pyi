"""The extension that native/embedded builds against the user's runtime."""

from collections.abc import Sequence
from typing import Literal, final

import numpy as np
import numpy.typing as npt

class IreeError(RuntimeError):
    """A status that IREE returned, worded as iree-run-module prints it."""

def configure(flags: Sequence[str], modules: Sequence[str]) -> None:
    """Sets iree-run-module's flags and the vmfbs to load, the main program last, for good."""

@final
class Handle:
    """An argument or a result. It keeps its buffer and its session's device alive."""

    @staticmethod
    def null() -> Handle: ...
    @staticmethod
    def integer(number: int) -> Handle: ...
    @staticmethod
    def real(number: float) -> Handle: ...
    @property
    def kind(self) -> Literal["number", "tensor", "storage", "other"]: ...
    @property
    def element_type(self) -> int:
        """The HAL's code."""

    @property
    def shape(self) -> list[int]: ...
    def number(self) -> int | float: ...
    def bytes(self) -> npt.NDArray[np.uint8]:
        """A read-only view of the buffer's own memory, or a copy where the host cannot map it."""

@final
class Session:
    """A device with the configured modules on it. Calls release the GIL."""

    def __init__(self, device: str) -> None: ...
    def open(self) -> None:
        """Starts a fresh context."""

    def close(self) -> None:
        """Releases the context and its state."""

    def tensor(
        self, shape: Sequence[int], element_type: int, pattern: npt.NDArray[np.uint8]
    ) -> Handle:
        """A new tensor, filled by repeating the bytes of `pattern`."""

    def storage(self, size: int, pattern: npt.NDArray[np.uint8]) -> Handle: ...
    def call(self, function: str, arguments: Sequence[Handle]) -> list[Handle]: ...
