"""A campaign's record on disk: a line of JSON that names it, then one for each batch of trials.

Lines are only ever added. A batch counts once its line is whole, so a harness that is killed loses
the batches that were running, and `--resume` runs their seeds again.
"""

import codecs
import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

import msgspec

from ireeharness.commands.stress.campaign import VERSION, Campaign
from ireeharness.errors import UsageError
from ireeharness.host import cache
from ireeharness.trials.seeds import Overlap
from ireeharness.trials.tally import Tally

_KIND = "campaign"
_FILE = "journal.jsonl"

# A line is safe from a kill once it is written. This bounds what a power cut loses.
_SYNC_SECONDS = 10.0

# Far more than any command line, which is most of a header.
_LONGEST_HEADER = 16 << 20


class _Marker(msgspec.Struct):
    format: Literal["ireeharness-journal"]
    version: int


class _Header(_Marker):
    campaign: Campaign


class _Batch(msgspec.Struct, omit_defaults=True):
    seconds: float
    """How long the campaign had run by then, over all its sittings."""
    tally: Tally
    """Without what earlier lines have told already."""
    unfinished: bool = False
    """Whether the campaign had more to do."""


@dataclass
class Progress:
    campaign: Campaign
    tally: Tally
    seconds: float = 0.0
    unfinished: bool = False


class Journal:
    def __init__(self, path: Path, file: IO[bytes], earlier: Progress) -> None:
        self.path, self.earlier = path, earlier
        self._file, self._synced = file, time.monotonic()
        self._unfinished, self._is_torn = earlier.unfinished, False

    def add(self, tally: Tally, seconds: float, unfinished: bool = False) -> None:
        """After a write that has failed it adds nothing, so that the torn line stays the last."""
        if self._is_torn:
            return
        if tally.trials or unfinished != self._unfinished:
            self._is_torn = True
            _write(self._file, _Batch(seconds, tally.without_skip(), unfinished))
            self._unfinished, self._is_torn = unfinished, False
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()


@contextmanager
def opened(campaign: Campaign, path: Path | None, resume: bool) -> Iterator[Journal]:
    """Without a `path`, the journal is in the cache, and `resume` takes the latest there."""
    path = path or (_latest(campaign) if resume else _new(campaign))
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a file", "Give --journal another path.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another run is writing {path}", "Wait for it, or stop it.") from None
        if not file.tell():
            try:
                _write(file, _Header("ireeharness-journal", VERSION, campaign))
            except OSError:
                file.truncate(0)  # half a header would be no journal to `--resume`
                raise
        elif not resume:
            raise UsageError(f"{path} is already there", "Add --resume, or name another journal.")
        earlier = _read(file, path)
        if (earlier.campaign.id, earlier.campaign.shard) != (campaign.id, campaign.shard):
            raise UsageError(
                f"{path} is the journal of another campaign, of {earlier.campaign.workload}",
                "Resume it with the same workload, lane, --seed and --shard.",
            )
        if os.pread(file.fileno(), 1, file.truncate() - 1) != b"\n":
            os.write(file.fileno(), b"\n")
        yield Journal(path, file, earlier)


def is_journal(path: Path) -> bool:
    with path.open("rb") as file, suppress(ValueError):
        return bool(msgspec.json.decode(_first_line(file), type=_Marker))
    return False


def read(path: Path) -> Progress:
    with path.open("rb") as file:
        return _read(file, path)


def require_version(version: int, path: Path) -> None:
    if version != VERSION:
        raise UsageError(
            f"{path} has campaign version {version}, and this release reads version {VERSION}",
            "Use the release of ireeharness that wrote it.",
        )


def _read(file: IO[bytes], path: Path) -> Progress:
    """Leaves the file's position after the last whole line."""
    first = _first_line(file)
    try:
        require_version(msgspec.json.decode(first, type=_Marker).version, path)
        progress = Progress(msgspec.json.decode(first, type=_Header).campaign, Tally())
    except ValueError as error:
        raise UsageError(f"{path} is not a journal", "Name one that `stress` wrote.") from error
    for number, line in enumerate(file, 2):
        try:
            if line.strip():
                batch = msgspec.json.decode(line, type=_Batch)
                progress.tally += batch.tally.checked()
                progress.seconds, progress.unfinished = batch.seconds, batch.unfinished
        except ValueError as error:
            if not line.endswith(b"\n"):  # torn by a kill
                file.seek(-len(line), os.SEEK_END)
                break
            cause = f"trial {error.seed} is there twice" if isinstance(error, Overlap) else error
            raise UsageError(
                f"Line {number} of {path} is damaged: {cause}",
                "Delete that line; --resume then runs its trials again.",
            ) from error
    return progress


def _first_line(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.readline(_LONGEST_HEADER).removeprefix(codecs.BOM_UTF8)


def _write(file: IO[bytes], record: msgspec.Struct) -> None:
    """Unbuffered, so that what a full disk has refused is not tried again on closing."""
    line = _encode(record) + b"\n"
    while line:
        line = line[os.write(file.fileno(), line) :]


def _encode(record: msgspec.Struct) -> bytes:
    try:
        return msgspec.json.encode(record)
    except UnicodeEncodeError:  # a path that is not UTF-8
        text = json.dumps(msgspec.to_builtins(record), ensure_ascii=False)
        return text.encode(errors="replace")


def _prefix(campaign: Campaign) -> str:
    return cache.key(campaign.id, campaign.shard)


def _new(campaign: Campaign) -> Path:
    name = f"{_prefix(campaign)}-{time.time_ns()}-{os.getpid()}"
    return cache.fetch(_KIND, name, f"Journal of {campaign.workload}", lambda _: None) / _FILE


def _latest(campaign: Campaign) -> Path:
    found = max((cache.root() / _KIND).glob(f"{_prefix(campaign)}-*/{_FILE}"), default=None)
    if found is None:
        raise UsageError(
            "The cache has no journal of this campaign",
            "Give the same workload, lane, --seed and --shard as before, or --journal FILE.",
        )
    cache.lookup(_KIND, found.parent.name)  # marks it as used
    return found
