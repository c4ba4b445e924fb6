"""Packs a folder as a zip with checksums, and unpacks one that may be hostile."""

import errno
import hashlib
import re
import shutil
import stat
import zipfile
import zlib
from pathlib import Path

from ireeharness.commands.bundle.manifest import MANIFEST, SCRIPT, WORKLOAD, damaged
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import atomic, cache
from ireeharness.units import format_size
from ireeharness.workload import files

CHECKSUMS = "SHA256SUMS"

MAX_SIZE = 2 << 30
"""Unpacked. It has room for GPT-2's weights; `--max-size` raises it."""

# A workload file has far fewer values than this, and the three that are read whole are text.
_MOST_FILES = 20_000
_MOST_TEXT_BYTES = 16 << 20

_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"
_MEMBER = re.compile(rf"({_PART})/((?:{_PART}/)?{_PART})")
_SUM = re.compile(r"([0-9a-f]{64})  (\S+)")
_CHUNK = 1 << 20


def pack(folder: Path, path: Path) -> None:
    """Replaces `path` whole or not at all. The archive records no time, owner or folder of ours."""
    names = sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())
    sums = "".join(f"{cache.digest(folder / name)}  {name}\n" for name in names)
    (folder / CHECKSUMS).write_text(sums)
    top = re.sub(r"[^\w-]", "_", path.stem, flags=re.ASCII).lstrip("-")[:64] or "bundle"
    with atomic.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name in (*names, CHECKSUMS):
            entry = zipfile.ZipInfo(f"{top}/{name}")
            entry.external_attr = (stat.S_IFREG | (0o755 if name == SCRIPT else 0o644)) << 16
            entry.file_size = (folder / name).stat().st_size
            weights = name.startswith("parameters/")  # slow to compress, and to no effect
            entry.compress_type = zipfile.ZIP_STORED if weights else zipfile.ZIP_DEFLATED
            with (folder / name).open("rb") as source, archive.open(entry, "w") as target:
                shutil.copyfileobj(source, target, _CHUNK)


def is_bundle(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {MANIFEST, CHECKSUMS} <= {name.partition("/")[2] for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile):
        return False


def unpack(path: Path, folder: Path, max_size: int = MAX_SIZE) -> set[str]:
    """Writes plain files, none executable, under the empty `folder`, and returns their names."""
    path = files.existing(path, "bundle")
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive, path)
            _require_room(
                path, sum(entry.file_size for entry in members.values()), max_size, folder
            )
            digests = {
                name: _copy(archive, entry, folder / name) for name, entry in members.items()
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise damaged(path, f"it is truncated or damaged, or is not a bundle ({error})") from error
    except OSError as error:
        if error.errno != errno.EINVAL:  # a seek to before the archive's start
            raise
        raise damaged(path, "it is damaged") from error
    _verify(path, folder, digests)
    return set(digests)


def _members(archive: zipfile.ZipFile, path: Path) -> dict[str, zipfile.ZipInfo]:
    if len(archive.infolist()) > _MOST_FILES:
        raise damaged(path, f"it has more than {_MOST_FILES:,} files")
    members: dict[str, zipfile.ZipInfo] = {}
    tops, folded = set(), set()
    for entry in archive.infolist():
        if entry.filename.endswith("/") or entry.filename.startswith("__MACOSX/"):
            continue  # what other tools add when they zip the folder again; it is not unpacked
        if not (match := _MEMBER.fullmatch(entry.orig_filename)):
            raise damaged(
                path, f"the path {entry.orig_filename!r} is not a plain one in its folder"
            )
        top, name = match.groups()
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
            raise damaged(path, f"{name} is a link or a device")
        if entry.flag_bits & 1 or entry.compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            raise damaged(path, f"{name} is encrypted, or compressed in a way that bundles are not")
        if name.lower() in folded:
            raise damaged(path, f"{name} is in it twice")
        if name in (MANIFEST, WORKLOAD, CHECKSUMS) and entry.file_size > _MOST_TEXT_BYTES:
            raise damaged(path, f"{name} is over the limit of {format_size(_MOST_TEXT_BYTES)}")
        members[name] = entry
        tops.add(top)
        folded.add(name.lower())
    if clash := folded & {name.rpartition("/")[0] for name in folded}:
        raise damaged(path, f"{min(clash)} is both a file and a folder")
    if len(tops) > 1:
        raise damaged(path, "it has more than one top folder")
    if absent := [name for name in (MANIFEST, CHECKSUMS) if name not in members]:
        raise damaged(path, f"it is not a bundle, as it has no {absent[0]}")
    return members


def _require_room(path: Path, size: int, max_size: int, folder: Path) -> None:
    if size > max_size:
        raise UsageError(
            f"{path} unpacks to {format_size(size)}, and the limit is {format_size(max_size)}",
            "Raise --max-size if you trust its sender.",
        )
    if size > (free := shutil.disk_usage(folder).free):
        raise CannotTest(
            f"{path} unpacks to {format_size(size)}, and the cache's disk has {format_size(free)}",
            "Free some space, or set IREEHARNESS_CACHE.",
        )


def _copy(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, target: Path) -> str:
    """zipfile reads no more than the size that the entry declares, whatever it inflates to."""
    target.parent.mkdir(exist_ok=True)
    digest = hashlib.sha256()
    with archive.open(entry) as source, target.open("xb") as file:
        while chunk := source.read(_CHUNK):
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()


def _verify(path: Path, folder: Path, digests: dict[str, str]) -> None:
    rows = map(str.strip, (folder / CHECKSUMS).read_text("latin-1").splitlines())
    lines = [_SUM.fullmatch(row) for row in rows if row]
    if not all(lines):
        raise damaged(path, f"its {CHECKSUMS} is not a list of checksums")
    listed = {line[2]: line[1] for line in lines if line}
    for name in sorted((listed.keys() | digests.keys()) - {CHECKSUMS}):
        if name not in digests:
            raise damaged(path, f"{name} was taken out of it")
        if name not in listed:
            raise damaged(path, f"{name} was added to it")
        if listed[name] != digests[name]:
            raise damaged(path, f"{name} was changed, and does not match its checksum")
