"""Turns a recorded context, or a compilation that failed, into a workload."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ireeharness.commands.capture import records
from ireeharness.commands.capture.sources import Source, Sources
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import releases
from ireeharness.results import Lane
from ireeharness.units import count
from ireeharness.workload import (
    NULL,
    Call,
    Input,
    ResultOf,
    SameAs,
    Value,
    Workload,
    dtypes,
    files,
    values,
    vmfb,
)
from ireeharness.workload.binding import PROVIDED

# A mapping holds a descriptor, of which a process has few.
_MAPPED_BYTES = 16 << 20


@dataclass
class Draft:
    workload: Workload
    lane: Lane
    """What the application ran on, where that is not the default."""
    notes: list[str] = field(default_factory=list)


class Drafter:
    def __init__(self, folder: Path, sources: Sources) -> None:
        self._folder, self._sources = folder, sources
        self._value = functools.cache(self._read_value)  # equal values become one object
        self._contents = functools.cache(lambda file: vmfb.read(folder / file))

    def of_compile(self, compiled: records.Compile) -> Draft:
        source = self._sources.of_compile(compiled)
        workload = Workload("", source.file, (_any_call(source.file),), compile_flags=source.flags)
        note = "The compiler failed on this program, so it has no recorded call."
        return Draft(workload, _lane(None, source), [note])

    def of_context(self, context: records.Context, with_late_call: bool) -> Draft:
        """Raises `CannotTest` if no workload file can stand for it."""
        programs = [module for module in context.modules if module.is_program]
        self._require_loadable(context, programs)
        paths, source, notes = self._programs(programs)
        calls = self._calls(context, programs, notes)
        if context.cut:
            notes.append(f"It ends after {count(len(calls), 'call')}, as {context.cut}.")
        if with_late_call and context.late_call:
            calls.append(self._call(context.late_call, programs, {}))
            notes.append("The application's last call follows, without the calls in between.")
        if not calls and (context.cut or context.calls):
            raise CannotTest(f"None of its calls was kept. {' '.join(notes[-1:])}")
        if not calls:
            calls.append(_any_call(paths[-1]))
            notes.append("Loading its modules failed, so it has no recorded call.")
        if len(threads := {call.thread for call in context.calls}) > 1:
            notes.append(
                f"{len(threads)} threads made its calls. They are in the order in which they "
                "began, and will not overlap: a fault that needs them to will not show."
            )
        if any(call.is_async for call in context.calls):
            notes.append("Its calls were asynchronous. Each now ends before the next begins.")
        hal = next((module for module in context.modules if module.drivers), records.Module(""))
        workload = Workload(
            "",
            paths[-1],
            tuple(calls),
            companions=tuple(paths[:-1]),
            parameters=tuple(
                (scope, self._folder / file)
                for m in context.modules
                for scope, file in m.parameters
            ),
            compile_flags=source.flags if source else (),
            run_flags=(
                *dict.fromkeys(context.flags),
                *(f"--device_allocator={name}" for name in hal.allocators),
                *(f"--device={name}" for name in hal.drivers[1:]),
            ),
        )
        lane = _lane(context.release, source)
        return Draft(workload, lane.replace(driver=next(iter(hal.drivers), lane.driver)), notes)

    def _require_loadable(self, context: records.Context, programs: list[records.Module]) -> None:
        if not programs:
            raise CannotTest("It has no compiled module")
        others = {m.name for m in context.modules if not m.is_program} - {*PROVIDED}
        for module in programs:
            if not module.file:
                raise CannotTest(f"Its module {module.name} is larger than --max-size allows")
            if needed := others & {*self._contents(module.file).needs}:
                raise CannotTest(
                    f"Its module {module.name} calls {min(needed)}, which is the application's own "
                    "code, and a workload file holds none"
                )

    def _programs(
        self, programs: list[records.Module]
    ) -> tuple[list[Path], Source | None, list[str]]:
        """A workload has one set of flags: those of the last program whose source is known."""
        sources = list(map(self._sources.of_module, programs))
        last = next(filter(None, reversed(sources)), None)
        paths, notes = [], []
        for module, source in zip(programs, sources, strict=True):
            is_usable = source and last and source.flags == last.flags
            paths.append(
                source.file if source and is_usable else self._folder / (module.file or "")
            )
            name = Path(module.path).name if module.path else f"The module `{module.name}`"
            if source is None:
                notes.append(
                    f"{name} was loaded ready-made, so its kernels cannot be checked or compiled "
                    "in other ways. Give `capture` its MLIR with --source, or put that in its "
                    "place in the workload file."
                )
            elif not is_usable:
                notes.append(f"{name} stays compiled, as its flags differ from the main program's.")
        return paths, last, notes

    def _calls(
        self, context: records.Context, programs: list[records.Module], notes: list[str]
    ) -> list[Call]:
        calls, places, refused = list[Call](), dict[int, int](), 0
        for recorded in context.calls:
            # The application got over it, and a workload would end there.
            if recorded is not context.calls[-1] and "INVALID_ARGUMENT" in (recorded.error or ""):
                refused += 1
                continue
            try:
                calls.append(self._call(recorded, programs, places))
            except CannotTest as error:
                context.cut, context.late_call = error.cause, None
                break
            places[recorded.number] = len(calls) - 1
        if refused:
            notes.append(f"It leaves out {count(refused, 'call')} whose arguments IREE refused.")
        return calls

    def _call(
        self, call: records.Call, programs: list[records.Module], places: dict[int, int]
    ) -> Call:
        if not (module := next((m for m in programs if m.name == call.module), None)):
            raise CannotTest(f"{call.module}.{call.name} is not in a compiled module")
        name, functions = call.name, self._contents(module.file).functions
        if call.is_async and not functions[name].asynchronous:
            # A program from PyTorch has each function twice: with fences, and without.
            name = name.removesuffix("$async")
            if name == call.name or name not in functions:
                raise CannotTest(f"{call.name} takes fences, and does not declare so")

        def convert(given: records.Argument) -> Input:
            if given.result_of:
                return ResultOf(places[given.result_of[0]], given.result_of[1])
            return self._value(given) if given.same_as is None else SameAs(given.same_as)

        name = name if module is programs[-1] else f"{module.name}.{name}"
        return Call(name, tuple(map(convert, call.inputs)))

    def _read_value(self, given: records.Argument) -> Value:
        if given.number is not None:
            return values.parse(given.number)
        if given.shape is None:
            return NULL
        dtype = "i8" if given.element is None else dtypes.from_hal(given.element)
        if dtype is None:
            raise CannotTest("a call has elements that are narrower than a byte")
        data: object = bytes.fromhex(given.hex or "")
        if given.file:
            is_large = (file := self._folder / given.file).stat().st_size > _MAPPED_BYTES
            data = np.memmap(file, mode="r") if is_large else file.read_bytes()
        # The bindings call NumPy's integers signed, which is all one to IREE.
        value = values.from_bytes(data, given.shape, dtype.replace("si", "i"))
        return replace(_as_splat(value), storage=given.element is None)


def _as_splat(value: Value) -> Value:
    """One element stands for all, if they are the same and text keeps its bits."""
    data, width = value.flat_bytes(), value.array.itemsize
    if value.array.size < 2 or not np.array_equal(data[width:], data[:-width]):
        return value
    first = value.array.flat[:1].reshape(())
    if dtypes.is_float(value.dtype) and np.isnan(first):
        return value
    return replace(value, array=np.broadcast_to(first, value.array.shape))


def _any_call(program: Path) -> Call:
    """A workload needs one. Its inputs are made when it is loaded."""
    functions = files.tests_among(files.public_functions(program))
    return Call("main" if "main" in functions or not functions else functions[0])


def _lane(runtime: str | None, source: Source | None) -> Lane:
    """Names the application's releases, or its own compiler, where they are not the installed."""
    compiled = source.compiled if source else None
    runtime, compiler = _release(runtime), _release(compiled.release if compiled else None)
    own = None
    if compiled and not compiler:
        folder = Path(compiled.compiler).parent
        nearby = (folder / place / "iree-compile" for place in (".", "../tools", "../bin"))
        own = next((str(file.resolve()) for file in nearby if file.is_file()), None)
    iree = compiler or runtime
    return Lane(
        iree=None if iree == releases.installed_version() else iree,
        iree_runtime=None if runtime == iree else runtime,
        compiler=own,
    )


def _release(version: str | None) -> str | None:
    """`None` for a build of the user's own."""
    try:
        is_published = version and "dev" not in version and "+" not in version
        return releases.get(version).version if is_published else None
    except UsageError:
        return None
