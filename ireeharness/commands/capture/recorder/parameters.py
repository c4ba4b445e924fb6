"""Observes where parameters come from, and stores them when a context is about to read them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .journal import Journal, digest_of, mapped
from .observing import Observation, Patches

_ADDING = ("add_buffer", "add_splat", "add_from_file_handle", "load_from_file_handle")


class Provider:
    """One scope's parameters. Its index is held only until they are stored."""

    def __init__(self, scope: str, index: Any) -> None:
        self.scope, self.index = scope, index
        self.files: list[str] = []


class ParameterObserver:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # By `id`, as IREE's objects take no weak references. A new one replaces an old one's entry.
        self._loaded: dict[int, list[tuple[Path, str]] | None] = {}
        """An index's files with their formats, or `None` if it has anything else."""
        self._providers: dict[int, Provider] = {}

    def attach(self, runtime: Any, patches: Patches) -> None:
        if index := getattr(runtime, "ParameterIndex", None):
            patches.observe(index, "load", self._load)
            patches.observe(index, "create_provider", self._create_provider)
            patches.observe(index, "create_archive_file", self._create_archive)
            for name in _ADDING:
                patches.observe(index, name, self._add)

    def provider(self, native: Any) -> Provider:
        return self._providers[id(native)]

    def store(self, provider: Provider) -> list[str]:
        """Returns its files. Raises `NoRoom`."""
        if (index := provider.index) is not None:
            provider.index = None
            loaded = self._loaded.get(id(index)) if len(index) else None
            if loaded and all(path.is_file() for path, _ in loaded):
                provider.files = [self._keep(path, suffix) for path, suffix in loaded]
            else:
                size = sum(entry.length for _, entry in index.items() if not entry.is_splat)
                name = f"{os.urandom(16).hex()}.irpa"
                self._journal.make(name, size, lambda to: index.create_archive_file(str(to)))
                provider.files = [self._once(self._journal.folder / name)]
        return provider.files

    def forget(self) -> None:
        for provider in self._providers.values():
            provider.index = None

    def _once(self, archive: Path) -> str:
        return archive.replace(archive.with_stem(digest_of(mapped(archive)))).name

    def _keep(self, path: Path, suffix: str) -> str:
        """A file that would take most of the room stays where it is."""
        if path.stat().st_size > self._journal.room() // 2 and path.suffix == suffix:
            return str(path)
        return self._journal.store(mapped(path), suffix)

    def _load(
        self, index: Any, file_path: str, format: str | None = None, *_: Any, **__: Any
    ) -> Observation:
        before = self._loaded.get(id(index)) if len(index) else []
        self._loaded[id(index)] = None
        yield
        path = Path(file_path).absolute()
        if before is not None:
            self._loaded[id(index)] = [*before, (path, f".{format}" if format else path.suffix)]

    def _add(self, index: Any, *_: Any, **__: Any) -> Observation:
        self._loaded[id(index)] = None
        yield

    def _create_archive(self, *_: Any, **__: Any) -> Observation:
        self._loaded[id((yield))] = None

    def _create_provider(self, index: Any, scope: str = "", **_: Any) -> Observation:
        self._providers[id((yield))] = Provider(scope, index)
