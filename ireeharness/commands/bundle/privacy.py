"""Keeps the sender's folders and environment out of a bundle. A path keeps only its last part."""

import codecs
import mmap
import os
import re
import shutil
import struct
import sys
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from ireeharness.host import cache
from ireeharness.locations import PACKAGE

_HOMES = r"/(?:home|Users)/[^/\x00-\x20\x7f\"':]+|/root"
_FOLDERS = r"(?:/[^/\x00-\x20\x7f\"':;,()<>]+)*/"
_QUOTED_FOLDERS = r"(?:/[^/\x00-\x1f\x7f\"]+)*/"
_SYSTEM = r"/(?:usr|lib|lib64|bin|sbin|dev|proc|sys|etc|System|Applications|Library)/"
_START = r"(?<![\w.)/~}-])"
# An ONNX node's name, as /encoder/layer.0/Add, looks like a path and is none.
_NODE = r".{1,500}? \(onnx\.\w+\)"
_NODES = rf"(?i:\.onnx): (?:node|one of the nodes) {_NODE}(?:, {_NODE})*"
_ANY_FOLDER = re.compile(rf"({_NODES})|{_START}(?!{_SYSTEM})~?(?=/[^/\s]+/){_FOLDERS}")
_WINDOWS_HOME = re.compile(r"(?i)\b[a-z]:(?:\\+|\\5C|/)Users(?:\\+|\\5C|/)[^\"\n]*(?:\\5C|\\|/)")
# The file of an MLIR location, "/any/folder/model.py":41, whichever machine it was written on.
_LOCATION = re.compile(rf'"{_QUOTED_FOLDERS}(?=[^"/\n]*":\d)')

_SECRET = re.compile(r"TOKEN|KEY|SECRET|PASS|CREDENTIAL|AUTH|COOKIE|PROXY|_URL", re.IGNORECASE)
# A shorter value, such as `true`, is a common word rather than a secret.
_LEAST_SECRET = 6
_LEAST_VALUE = 16

# These fields hold one of a few words of ours, which a variable may happen to hold too.
_CHOICES = ("kind", "site", "layer", "sanitizer", "engine", "checked", "pass_role", "codegen")
_KEPT = (*_CHOICES, "node")  # the packed program has its nodes' names too

# A shorter folder, or less text than this from its start, turns up in weights by chance.
_LEAST_ROOT, _LEAST_TEXT = 4, 9


class Scrubber:
    def __init__(self, *more: Path) -> None:
        """`more` are further folders of the sender's."""
        own = [*more, Path.home(), Path.cwd(), cache.root(), PACKAGE, Path(tempfile.gettempdir())]
        own += [Path(sys.prefix)] if sys.prefix != sys.base_prefix else []
        names = {str(form) for path in own for form in (path, path.resolve())} - {"/"}
        roots = "|".join([*map(re.escape, sorted(names, key=len, reverse=True)), _HOMES])
        self._own = re.compile(rf"{_START}(?:{roots})(?:{_FOLDERS}|(?![\w.-]))")
        # A binary's strings end with a zero, and follow bytes of any kind.
        long = "|".join([*(re.escape(n) for n in names if len(n) >= _LEAST_ROOT), _HOMES])
        self._own_bytes = re.compile(os.fsencode(rf"(?:{long}){_QUOTED_FOLDERS}"))
        variables = {name: value for name, value in os.environ.items() if value}
        self._assignments = _any_of([f"{name}={value}" for name, value in variables.items()])
        self._values = _any_of(
            [
                value
                for name, value in variables.items()
                if len(value) >= (_LEAST_SECRET if _SECRET.search(name) else _LEAST_VALUE)
                and (_SECRET.search(name) or not value.startswith("/"))
            ]
        )

    def flag(self, text: str) -> str:
        """Only folders are taken out, so that the text keeps its meaning."""
        text = self._own.sub(lambda match: "" if match[0].endswith("/") else ".", text)
        return _ANY_FOLDER.sub(r"\1", _WINDOWS_HOME.sub("", text))

    def text(self, text: str) -> str:
        """For logs and reports."""
        text = self._values.sub("[removed]", self._assignments.sub("[removed]", text))
        return self.flag(text).encode(errors="replace").decode()

    def document(self, item: Any) -> Any:
        """Every string of a JSON-like value."""
        if isinstance(item, dict):
            return {k: v if k in _KEPT else self.document(v) for k, v in item.items()}
        if isinstance(item, list | tuple):
            return [self.document(value) for value in item]
        return self.text(item) if isinstance(item, str) else item

    def copy(self, source: Path, target: Path) -> None:
        """Copies a program or a parameter file. Lines and offsets stay where they are."""
        if source.suffix.lower() != ".mlir":
            shutil.copyfile(source, target)
            self._overwrite(target)
            return
        with source.open("rb") as lines, target.open("wb") as file:
            if lines.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:  # stock tools refuse one
                lines.seek(0)
            for data in lines:
                if b"/" in data or b"\\" in data:
                    line = _LOCATION.sub('"', data.decode(errors="surrogateescape"))
                    line = self._own.sub("", _WINDOWS_HOME.sub("", line))
                    data = line.encode(errors="surrogateescape")
                file.write(data)

    def _overwrite(self, path: Path) -> None:
        if not path.stat().st_size:
            return
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
            spans = [match.span() for match in self._own_bytes.finditer(data)]
            spans = [(a, b) for a, b in spans if _is_text(data[a : a + _LEAST_TEXT])]
            for start, end in spans:
                data[start:end] = b"_" * (end - start - 1) + b"/"
            if spans and data[:2] == b"PK":
                _mend_checksums(path, data)


def _is_text(data: bytes) -> bool:
    """Its last character may be cut short."""
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(data).isprintable()
    except UnicodeError:
        return False


def _any_of(texts: list[str]) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<!\w)(?:{choices})(?!\w)")


def _mend_checksums(path: Path, data: mmap.mmap) -> None:
    """A vmfb is a zip of stored files. Each has its CRC in its own header and in the directory."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            header = entry.header_offset
            start = header + 30 + sum(struct.unpack_from("<HH", data, header + 26))
            old = struct.pack("<I", entry.CRC)
            new = struct.pack("<I", zlib.crc32(data[start : start + entry.file_size]))
            if entry.CRC and old != new:
                for at in (header + 14, data.find(old, archive.start_dir)):
                    data[at : at + 4] = new
