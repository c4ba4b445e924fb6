"""Standard streams that cannot end a command: closed, full, or with nobody left to read them."""

import errno
import io
import os
import sys
from typing import Any

# The reader has gone, as `head` does, or the terminal has.
_GONE = (errno.EPIPE, errno.EIO, errno.ECONNRESET)


class _Forgiving(io.FileIO):
    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in _GONE:
                self.failure = error
            return len(data)


def install() -> None:
    # The next file to be opened would take a closed stream's number, and get what is printed.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdin = sys.stdin or os.fdopen(0, closefd=False)
    for number, name in ((1, "stdout"), (2, "stderr")):
        stream = io.TextIOWrapper(
            io.BufferedWriter(_Forgiving(number, "w", closefd=False)),
            getattr(getattr(sys, name), "encoding", None),
            "backslashreplace",
            line_buffering=True,
        )
        setattr(sys, name, stream)


def require_delivered() -> None:
    """Raises the error, if standard output has refused something that a reader still wanted."""
    sys.stdout.flush()
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    if isinstance(raw, _Forgiving) and raw.failure:
        raise raw.failure
