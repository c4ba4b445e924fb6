"""Observes `iree.runtime`: its flags, devices, modules and contexts.

Every way to load a module or to make a call, such as `load_vm_flatbuffer` or a `FunctionInvoker`,
ends in the few functions of the native extension that are observed here.
"""

from __future__ import annotations

import atexit
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .calls import CallRecorder, Context
from .journal import Journal, NoRoom, mapped, release_of
from .observing import Failed, Observation, Patches
from .parameters import ParameterObserver


class RuntimeObserver:
    def __init__(self, journal: Journal, patches: Patches) -> None:
        self._journal, self._patches = journal, patches
        self._parameters = ParameterObserver(journal)
        self._flags: list[str] = []
        self._release: str | None = None
        # By `id`, as IREE's objects take no weak references. A new one replaces an old one's entry.
        self._modules: dict[int, dict[str, Any]] = {}
        self._allocators: dict[int, list[str]] = {}
        self._contexts: dict[int, Context] = {}
        atexit.register(self._let_go)

    def attach(self, runtime: Any) -> None:
        self._calls = CallRecorder(self._journal, runtime)
        self._release = release_of(runtime.__file__, "runtime")
        self._parameters.attach(runtime, self._patches)
        observe = self._patches.observe
        observe(runtime, "parse_flags", self._parse_flags)
        observe(runtime, "create_hal_module", self._create_hal)
        observe(runtime, "create_io_parameters_module", self._create_parameters)
        for name in ("create_default_device", "create_device", "create_device_by_uri"):
            observe(runtime.HalDriver, name, self._create_device)
        observe(runtime.VmModule, "mmap", self._map_module)
        for name in ("copy_buffer", "wrap_buffer", "from_buffer", "from_flatbuffer"):
            observe(runtime.VmModule, name, self._wrap_module)
        observe(runtime.VmModule, "resolve_module_dependency", self._create_other)
        observe(runtime.PyModuleInterface, "create", self._create_other)
        observe(runtime.VmContext, "__init__", self._create_context)
        observe(runtime.VmContext, "register_modules", self._register)
        observe(runtime.VmContext, "invoke", self._invoke)
        observe(runtime.HalAllocator, "allocate_buffer_copy", self._allocate)
        observe(runtime.ArgumentPacker, "pack", self._pack)

    def _let_go(self) -> None:
        self._parameters.forget()
        for module in self._modules.values():
            module.pop("device", None)
        for context in self._contexts.values():
            context.device = None

    def _parse_flags(self, *flags: str) -> Observation:
        yield
        self._flags += flags

    def _create_device(self, _driver: Any, *args: Any, **kwargs: Any) -> Observation:
        lists = [given for given in (*args, *kwargs.values()) if isinstance(given, (list, tuple))]
        self._allocators[id((yield))] = list(map(str, lists[-1])) if lists else []

    def _create_hal(
        self, instance: Any, device: Any = None, devices: Any = None, *_: Any, **__: Any
    ) -> Observation:
        devices = [device] if device is not None else list(devices)
        drivers = [repr(one) for one in devices]
        allocators = self._allocators.get(id(devices[0]), [])
        about: dict[str, Any] = {"name": "hal", "drivers": drivers, "allocators": allocators}
        if not drivers[0].startswith("local"):
            about["device"] = devices[0]
        self._modules[id((yield))] = about

    def _create_parameters(self, instance: Any, *providers: Any) -> Observation:
        module = yield
        known = list(map(self._parameters.provider, providers))
        self._modules[id(module)] = {"name": module.name, "providers": known}

    def _map_module(self, instance: Any, filepath: Any, *_: Any, **__: Any) -> Observation:
        self._keep_module((yield), mapped(filepath), str(Path(filepath).absolute()))

    def _wrap_module(self, instance: Any, buffer: Any, *_: Any, **__: Any) -> Observation:
        self._keep_module((yield), buffer, None)

    def _keep_module(self, module: Any, data: Any, path: str | None) -> None:
        about = self._modules[id(module)] = {"name": module.name, "path": path, "is_program": True}
        try:
            about["file"] = self._journal.store(data, ".vmfb")
        except NoRoom:
            about["file"] = path

    def _create_other(self, *_: Any, **__: Any) -> Observation:
        self._modules.pop(id((yield)), None)

    def _create_context(self, context: Any, instance: Any, modules: Any = None) -> Observation:
        """Its modules' initializers run here, so it can fail as a call can."""
        if len(self._contexts) >= self._journal.most_calls:
            self._journal.note("Later contexts were left out, as there are more than --max-calls.")
            return
        number = self._journal.begin("context", flags=self._flags, release=self._release)
        known = Context(number)
        yield from self._add_modules(known, modules or ())
        self._contexts[context.context_id] = known

    def _register(self, context: Any, modules: Sequence[Any]) -> Observation:
        if known := self._contexts.get(context.context_id):
            yield from self._add_modules(known, modules)

    def _add_modules(self, context: Context, modules: Sequence[Any]) -> Observation:
        described = [self._describe(context, module) for module in modules]
        number = self._journal.begin("modules", context=context.number, modules=described)
        try:
            yield
        except Failed as error:
            self._journal.end(number, error=str(error)[:2000])
            raise
        self._journal.end(number)

    def _describe(self, context: Context, module: Any) -> dict[str, Any]:
        about = dict(self._modules.get(id(module), {"name": module.name}))
        context.device = about.pop("device", context.device)
        about["parameters"] = []
        for provider in about.pop("providers", ()):
            try:
                files = self._parameters.store(provider)
                about["parameters"] += [(provider.scope, file) for file in files]
            except Exception as error:
                why = "they would pass --max-size" if isinstance(error, NoRoom) else error
                scope = f"{provider.scope}=" if provider.scope else ""
                self._journal.note(
                    f"Parameters were left out: {why}. Add --parameters {scope}FILE."
                )
        return about

    def _invoke(self, context: Any, function: Any, inputs: Any, outputs: Any) -> Observation:
        if known := self._contexts.get(context.context_id):
            yield from self._calls.record(known, function, inputs, outputs)

    def _allocate(self, *_: Any, **__: Any) -> Observation:
        self._calls.forget((yield))

    def _pack(self, _packer: Any, _context: Any, given: Sequence[Any], *_: Any) -> Observation:
        """It copies each NumPy array into a new buffer."""
        packed = yield
        if len(packed) == len(given):
            for position, value in enumerate(given):
                if hasattr(value, "__array_interface__"):
                    self._calls.forget_argument(packed, position)
