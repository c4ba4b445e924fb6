"""Waits for the application to import IREE, and then puts the observers in."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from .compiling import CompilerObserver
from .journal import STARTED, Journal
from .observing import Patches
from .running import RuntimeObserver


class _Finder:
    """Finds nothing itself. It has a function called once one of some modules has been run."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]], patches: Patches) -> None:
        self._hooks, self._patches = hooks, patches

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._hooks:
            return None
        others = [
            f for f in sys.meta_path if not isinstance(f, _Finder) and hasattr(f, "find_spec")
        ]
        spec = next(filter(None, (other.find_spec(name, path, target) for other in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, lambda: self._imported(name))  # type: ignore[assignment]
        return spec

    def _imported(self, name: str) -> None:
        with self._patches.guarded():
            if hook := self._hooks.pop(name, None):
                hook(sys.modules[name])


class _Loader:
    def __init__(self, loader: Any, then: Callable[[], None]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then()


def install(folder: Path) -> None:
    """`folder` is the recording's, which all of the application's processes share."""
    (folder / STARTED).touch()
    journal = Journal(folder)
    patches = Patches(journal)
    compiler = CompilerObserver(journal, patches)
    # Each comes before the modules that import names from it.
    hooks = {
        "iree.runtime._binding": RuntimeObserver(journal, patches).attach,
        "iree.compiler.tools.binaries": compiler.attach_to_tools,
        "iree.compiler.api.ctypes_dl": compiler.attach_to_api,
    }
    sys.meta_path.insert(0, _Finder(hooks, patches))
