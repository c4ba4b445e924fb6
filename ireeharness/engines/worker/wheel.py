"""A session on `iree.runtime`, through the part of its API that has stayed the same since 2024."""

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ireeharness.engines.worker.session import Handle, Setup
from ireeharness.workload import NULL, Value, dtypes, extents
from ireeharness.workload.binding import SCALAR_TYPES, BoundCall
from ireeharness.workload.values import from_bytes

# The tools' flag, which in Python is an argument.
_ALLOCATOR = "--device_allocator="

# For inputs this small, laying their bytes out takes as long as the copy, so that is done once.
_SMALL_BYTES, _MOST_SMALL = 16 << 10, 256

# A device and its debug allocator hold on to each other, so such a device is never freed.
_wrapped: dict[Setup, Any] = {}


def _import(module: str, site: str) -> Any:
    sys.path.insert(0, site)
    try:
        return importlib.import_module(module)
    finally:
        sys.path.pop(0)


class WheelSession:
    def __init__(self, setup: Setup) -> None:
        # The extension alone: the package around it imports ml_dtypes, which is slow to load.
        rt = _import("iree._runtime_libs._runtime", setup.runtime)
        self._rt, self._setup = rt, setup
        allocators = [f.removeprefix(_ALLOCATOR) for f in setup.flags if f.startswith(_ALLOCATOR)]
        rt.parse_flags(*(flag for flag in setup.flags if not flag.startswith(_ALLOCATOR)))
        self._instance = rt.VmInstance()
        self._device: Any = _wrapped.get(setup)
        if self._device is None:
            driver = rt.get_cached_hal_driver(setup.device)
            self._device = driver.create_device_by_uri(setup.device, allocators or None)
            rt.clear_hal_driver_cache()  # the workers are the driver's, and end with it
        if allocators:
            _wrapped[setup] = self._device
        self._allocator = self._device.allocator
        self._memory = int(rt.MemoryType.DEVICE_LOCAL)
        self._usage = int(rt.BufferUsage.DEFAULT)
        if setup.device.startswith("local-"):
            self._memory |= int(rt.MemoryType.HOST_VISIBLE)
            self._usage |= int(rt.BufferUsage.MAPPING)
        self._modules: list[Any] = []
        self._mapped: list[Any] = []
        self._small: dict[int, Any] = {}
        self._small_values: list[Value] = []
        self._functions: dict[str, Any] = {}
        self._context: Any = None

    def reset(self) -> None:
        self._context = None  # first, so that two copies of the state never coexist
        self._modules = self._modules or self._load()
        self._context = self._rt.VmContext(self._instance, self._modules)

    def _load(self) -> list[Any]:
        rt = self._rt
        modules = [rt.create_hal_module(self._instance, self._device)]
        scopes: dict[str, Any] = {}
        for scope, path in self._setup.parameters:
            self._index(scopes.setdefault(scope, rt.ParameterIndex()), Path(path))
        if scopes:
            providers = [index.create_provider(scope=scope) for scope, index in scopes.items()]
            modules.append(rt.create_io_parameters_module(self._instance, *providers))
        programs = [rt.VmModule.mmap(self._instance, path) for path in self._setup.modules]
        self._mapped += [*scopes.values(), *programs]
        return modules + programs

    def _index(self, index: Any, path: Path) -> None:
        """Through a descriptor, as iree-run-module does it, in the releases that can."""
        if not hasattr(self._rt.FileHandle, "wrap_fd"):
            index.load(str(path))
            return
        with path.open("rb") as file:  # IREE duplicates it
            index.load_from_file_handle(self._rt.FileHandle.wrap_fd(file.fileno()), path.suffix[1:])

    def upload(self, value: Value) -> Handle:
        if value is NULL or value.scalar:
            return None if value is NULL else value.array.item()
        buffer = self._buffer(value)
        if value.storage:
            return buffer
        return self._rt.HalBufferView(buffer, value.array.shape, dtypes.to_hal(value.dtype))

    def _buffer(self, value: Value) -> Any:
        if (data := self._small.get(id(value))) is not None:
            return self._copy(data)
        if self._setup.device.startswith("local-") and (extent := extents.of(value.array)):
            size = value.array.nbytes
            buffer = self._copy(np.zeros(size, np.uint8))  # pages that are only read take no memory
            extent.read_into(buffer.map().asarray([size], np.dtype(np.uint8)))
            return buffer
        data = value.flat_bytes()
        if data.size <= _SMALL_BYTES and len(self._small) < _MOST_SMALL:
            self._small[id(value)] = data
            self._small_values.append(value)  # so that its id stays its own
        return self._copy(data)

    def _copy(self, data: Any) -> Any:
        return self._allocator.allocate_buffer_copy(self._memory, self._usage, self._device, data)

    def call(self, call: BoundCall, arguments: Sequence[Handle]) -> list[Handle]:
        rt = self._rt
        inputs = rt.VmVariantList(len(call.function.arguments))
        for argument in arguments:
            if isinstance(argument, Value):  # a scalar result, passed on
                argument = self.upload(argument)
            if isinstance(argument, int):
                inputs.push_int(argument)
            elif isinstance(argument, float):
                inputs.push_float(argument)
            else:
                inputs.push_ref(argument)
        if call.function.asynchronous:
            done = rt.HalFence.create_at(self._device.create_semaphore(0), 1)
            inputs.push_ref(rt.HalFence(0))
            inputs.push_ref(done)
        outputs = rt.VmVariantList(len(call.function.results))
        self._context.invoke(self._function(call), inputs, outputs)
        if call.function.asynchronous:
            done.wait()
        return [self._result(outputs, *item) for item in enumerate(call.function.results)]

    def _function(self, call: BoundCall) -> Any:
        if (function := self._functions.get(call.name)) is None:
            module = next(m for m in reversed(self._modules) if m.name == call.module)
            function = self._functions[call.name] = module.lookup_function(call.function.name)
        return function

    def _result(self, outputs: Any, index: int, letter: str) -> Handle:
        if dtype := SCALAR_TYPES.get(letter):
            return Value(np.array(outputs.get_variant(index), dtypes.to_numpy(dtype)), dtype, True)
        reference = outputs.get_as_ref(index)
        return reference.deref(self._rt.HalBufferView, True) or reference

    def download(self, handle: Handle) -> Value:
        if isinstance(handle, Value):
            return handle
        if not isinstance(handle, self._rt.HalBufferView):
            return NULL
        if (dtype := dtypes.from_hal(int(handle.element_type))) is None:
            return from_bytes(self._bytes(handle), [-1], "x8")  # packed narrow elements
        return from_bytes(self._bytes(handle), handle.shape, dtype)

    def _bytes(self, view: Any) -> Any:
        if not (size := view.byte_length):
            return b""
        if self._setup.device.startswith("local-"):
            return view.map().asarray([size], np.dtype(np.uint8))
        flat = self._rt.HalBufferView(view.get_buffer(), [size], dtypes.to_hal("ui8"))
        return (
            _import("iree.runtime", self._setup.runtime).DeviceArray(self._device, flat).to_host()
        )

    def close(self) -> None:
        self._context = None
        self._functions.clear()
        self._modules.clear()
        # The mapped files go last. Whoever lets go of one takes the GIL, which the device's
        # destructor holds while it waits for the workers: a worker that did so would deadlock.
        del self._allocator, self._device
        del self._mapped, self._instance
