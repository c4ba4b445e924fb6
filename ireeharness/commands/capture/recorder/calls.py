"""Records the calls on one process's contexts."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Callable
from typing import Any

from . import arguments
from .arguments import Tensor, Unrecordable
from .journal import LATE_CALL, Journal, NoRoom
from .observing import Failed, Observation

_INLINE_BYTES = 256
_FENCE_NANOSECONDS = 5 * 10**9


class Context:
    def __init__(self, number: int) -> None:
        self.number = number
        self.device: Any = None
        """Held only if it is not the CPU, to copy values from."""
        self.is_cut = False
        """Once a call is left out, later ones would meet another state, and are left out too."""


class CallRecorder:
    def __init__(self, journal: Journal, runtime: Any) -> None:
        self._journal, self._runtime = journal, runtime
        self.count = 0
        self._results: dict[str, tuple[int, tuple[object, ...], list[int]]] = {}
        """By a buffer's address: the context, what the buffer held, and the call and the index."""

    def forget(self, new: Any) -> None:
        """A new buffer may have the address of a result that has been freed."""
        self._results.pop(arguments.address_of(new), None)

    def forget_argument(self, inputs: Any, position: int) -> None:
        if isinstance(value := inputs.get_variant(position), self._runtime.VmRef):
            self.forget(value.deref(self._runtime.HalBufferView))

    def record(self, context: Context, function: Any, inputs: Any, outputs: Any) -> Observation:
        is_async = len(inputs) >= 2 and self._fence(inputs, len(inputs) - 1) is not None
        call = {"context": context.number, "module": function.module_name, "name": function.name}
        call.update(thread=threading.get_ident(), is_async=is_async)
        if context.is_cut and is_async:
            return  # or each call might wait for its inputs
        try:
            given = self._read(context, inputs, is_async)
        except Exception as error:
            why = error if isinstance(error, Unrecordable) else f"cannot be read ({error})"
            self._cut(context, f"a call of {function.name} {why}")
            return
        with self._journal.lock:
            number = None if context.is_cut else self._begin(context, call, given)
            if number is None:
                self._keep_as_latest(call, given)
                return
        del given
        try:
            yield
        except Failed as error:
            self._journal.end(number, error=str(error)[:2000])
            return
        self._journal.end(number)
        for index in range(0 if is_async else len(outputs)):  # those may not be computed yet
            with contextlib.suppress(Unrecordable):
                result = arguments.read(self._runtime, outputs, index, context.device)
                if isinstance(result, Tensor):
                    self._results[result.address] = context.number, result.contents, [number, index]

    def _fence(self, inputs: Any, position: int) -> Any:
        """An asynchronous call ends with one to wait for and one to signal."""
        value = inputs.get_variant(position)
        is_reference = isinstance(value, self._runtime.VmRef)
        return value.deref(self._runtime.HalFence, True) if is_reference else None

    def _read(self, context: Context, inputs: Any, is_async: bool) -> list[Any]:
        count = len(inputs) - 2 * is_async
        ready = self._fence(inputs, count) if is_async else None
        if ready is not None and ready.wait(timeout=_FENCE_NANOSECONDS) is False:
            raise Unrecordable("is made before its inputs are ready")
        return [arguments.read(self._runtime, inputs, n, context.device) for n in range(count)]

    def _begin(self, context: Context, call: dict[str, Any], given: list[Any]) -> int | None:
        def store(_position: int, tensor: Tensor) -> str:
            return self._journal.store(tensor.data, ".bin", tensor.digest)

        if self.count >= self._journal.most_calls:
            self._cut(context, "--max-calls was reached")
            return None
        self.count += 1
        try:
            return self._journal.begin("call", inputs=self._spell(given, store, context), **call)
        except NoRoom:
            self._cut(context, "--max-size was reached")
        except OSError as error:
            self._cut(context, f"the recording cannot be written ({error.strerror})")
        return None

    def _cut(self, context: Context, why: str) -> None:
        if not context.is_cut:
            context.is_cut = True
            self._journal.write("cut", context=context.number, why=why)

    def _keep_as_latest(self, call: dict[str, Any], given: list[Any]) -> None:
        """After a cut, each call takes the place of the one before, in case it is the fatal one."""
        folder = self._journal.folder / self._journal.name

        def store(position: int, tensor: Tensor) -> str:
            (folder / f"{position}.bin").write_bytes(tensor.data)
            return f"{folder.name}/{position}.bin"

        folder.mkdir(exist_ok=True)
        (folder / LATE_CALL).unlink(missing_ok=True)
        if sum(len(t.data) for t in given if isinstance(t, Tensor)) <= self._journal.most_bytes:
            inputs = self._spell(given, store, None)
            event = {"event": "call", "number": -1, "at": time.time(), "inputs": inputs, **call}
            (folder / LATE_CALL).write_text(json.dumps(event))

    def _spell(
        self, given: list[Any], store: Callable[[int, Tensor], str], context: Context | None
    ) -> list[dict[str, Any]]:
        """A result that has been written to since, or that another context made, is a value."""
        spelled: list[dict[str, Any]] = []
        places: dict[object, int] = {}
        for position, value in enumerate(given):
            if not isinstance(value, Tensor):
                spelled.append({} if value is None else {"number": repr(value)})
                continue
            first = places.setdefault((value.address, value.contents), position)
            made_in, contents, result = self._results.get(value.address, (None, None, None))
            entry: dict[str, Any] = {"shape": value.shape, "element": value.element}
            if first != position:
                entry = {"same_as": first}
            elif context and (made_in, contents) == (context.number, value.contents):
                entry = {"result_of": result}
            elif len(value.data) <= _INLINE_BYTES:
                entry["hex"] = bytes(value.data).hex()
            else:
                entry["file"] = store(position, value)
            spelled.append(entry)
        return spelled
