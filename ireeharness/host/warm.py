"""Python children that wait for further calls, since their imports take seconds."""

import atexit
import os
import pickle
import select
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ireeharness.host import cache, child, stopping, trouble
from ireeharness.host.machine import usable_memory
from ireeharness.host.python import ENV, REPLY, module_command, result_of, serve, write_request

# A warm child ends by itself after this long without a call. It is not kept at all if it holds more
# than this share of the free memory.
_IDLE_SECONDS, _SHARE_OF_MEMORY = 60, 1 / 16
_MOST_WARM = 3


def call_in_warm_child(target: str, group: object = None, /, **arguments: object) -> Any:
    """As `python.call_in_child`.

    The function must run none of the user's code, and leave the process as it was. Calls of
    different groups never share a child.
    """
    surroundings = group, Path.cwd(), dict(os.environ)
    with cache.scratch() as folder:
        write_request(folder, target, arguments)
        ended = None
        if used := _WARM.take(surroundings):
            ended = used.serve(folder)
        # One that has died may have been idle for too long, or have had an earlier call to blame.
        if not used or (ended and not ended.stopped):
            ended = (fresh := _WarmChild(surroundings)).serve(folder)
            if ended and not ended.stopped:
                trouble.require_none(fresh.child.failure(target, ended.output, ended))
        return result_of(target, folder, ended)


class _WarmChild:
    def __init__(self, surroundings: object) -> None:
        self.surroundings = surroundings
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as theirs, ExitStack() as stack:
            self._calls = stack.enter_context(os.fdopen(writing, "wb", buffering=0))
            argv = module_command("ireeharness.host.warm")
            self.child = stack.enter_context(child.Child(argv, env=ENV, stdin=theirs))
            self.close = stack.pop_all().close

    def serve(self, folder: Path) -> child.Ended | None:
        """How it ended, unless it has replied."""
        with ExitStack() as stack:
            stack.callback(self.close)
            with suppress(BrokenPipeError):
                self._calls.write(pickle.dumps(folder))
            self.child.memory_limit = room = usable_memory()
            while not (folder / REPLY).exists():
                stopping.check_deadline()
                if self.child.wait(child.POLL_SECONDS) is not None:
                    return self.child.finish()
                if self.child.usage()[0] > room:
                    return self.child.finish("memory")
            if self.child.usage()[0] < room * _SHARE_OF_MEMORY:
                self.child.new_output()
                stack.pop_all()
                _WARM.keep(self)
        return None


class _Pool:
    def __init__(self) -> None:
        self._idle, self._lock = list[_WarmChild](), threading.Lock()

    def take(self, surroundings: object) -> _WarmChild | None:
        with self._lock:
            found = next((w for w in reversed(self._idle) if w.surroundings == surroundings), None)
            self._idle = [warm for warm in self._idle if warm is not found]
        return found

    def keep(self, warm: _WarmChild) -> None:
        with self._lock:
            self._idle.append(warm)
        self.close(spare=_MOST_WARM)

    def close(self, spare: int = 0) -> None:
        with self._lock:
            while len(self._idle) > spare:
                self._idle.pop(0).close()


_WARM = _Pool()
atexit.register(_WARM.close)


if __name__ == "__main__":
    while select.select([sys.stdin], [], [], _IDLE_SECONDS)[0]:
        serve(pickle.load(sys.stdin.buffer))
