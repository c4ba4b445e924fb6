"""Replaces a file whole or not at all, so that an interruption never leaves half of it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A place to write files in, from which renaming them into `folder` cannot fail halfway."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder) as name:
        yield Path(name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields the path to write to."""
    with staging(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)
