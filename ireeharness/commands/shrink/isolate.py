"""Makes a program of one dispatch, with the inputs that it really had in the whole workload."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ireeharness.compiler.ir import flow
from ireeharness.engines.select import resolve
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import NULL, Call, Value, Workload

# Each execution of a kernel is a run of the whole workload. These are the first ones and the last.
_MOST_EXECUTIONS = 24

_FROM_FLOW = "--compile-from=flow"


def alone(
    workload: Workload, program: flow.Program, launch: flow.Launch, inputs: Sequence[Value]
) -> Workload:
    source = cache.store("program", "dispatch.mlir", program.alone(launch).encode())
    return Workload(
        workload.name,
        source,
        (Call("main", tuple(inputs)),),
        compile_flags=tuple(f for f in workload.compile_flags if "input-type" not in f),
        cpu_flags=workload.cpu_flags,
        run_flags=workload.run_flags,
        tolerance=workload.tolerance,
        recorded=frozenset(inputs),
        thresholds=workload.thresholds,
    )


class Recorder:
    """Runs the workload on one thread, and keeps what some of its dispatches are given."""

    def __init__(
        self,
        workload: Workload,
        lane: Lane,
        limits: Limits,
        program: flow.Program,
        launches: Sequence[flow.Launch],
    ) -> None:
        self._workload, self._limits = workload, limits
        self._program, self._launches = program, list(launches)
        lane = resolve(workload, lane).on_driver("local-sync" if lane.on_cpu else lane.driver)
        bare = lane.replace(sanitizer="plain", chaos=False, probe=False)
        self._lane = bare.replace(runtime=None, engine=None, launcher=())
        self._disarmed = False

    def inputs(self, launch: flow.Launch) -> Iterator[Sequence[Value]]:
        """Those of each execution in turn. Raises `CannotTest` if the workload does not run."""
        number = self._launches.index(launch)
        left, *first = self._read(number, 0)
        executions = -int(left.array)
        if executions:
            yield first
        later = range(1, executions)
        half = _MOST_EXECUTIONS // 2
        for index in dict.fromkeys([*later[-1:], *later[:half], *later[-half:]]):
            yield self._read(number, index)[1:]

    def _read(self, number: int, execution: int) -> list[Value]:
        text = self._program.recording(self._launches, self._disarmed)
        places = {index: index + 1 for index in range(len(self._workload.calls))}
        main = self._main_function
        calls = (
            Call(f"{flow.ARM}_{number}", (replace(Value.of(execution), scalar=True),)),
            *(
                replace(call.renumbered(places).unchecked(), function=call.function or main)
                for call in self._workload.calls
            ),
            Call(f"{flow.READ}_{number}"),
        )
        workload = replace(
            self._workload,
            program=cache.store("program", "recording.mlir", text.encode()),
            calls=calls,
            compile_flags=(*self._workload.compile_flags, _FROM_FLOW),
            stop_below=None,
        )
        try:
            run = run_lane(workload, self._lane, self._limits)
        except UsageError as error:
            raise CannotTest(error.cause) from error
        if run.trial and (read := run.trial.results.get(len(calls) - 1)):
            return [v if v is NULL or v.scalar else replace(v, array=v.array[0, ...]) for v in read]
        if run.trial and run.result.findings and not self._disarmed:
            self._disarmed = True
            return self._read(number, execution)
        why = run.result.reason or run.result.findings[0].message
        raise CannotTest(f"The dispatch's inputs could not be recorded: {why}")

    @property
    def _main_function(self) -> str:
        """A call that names no function means the only one, and there are now more."""
        public = self._program.functions
        return public[0] if len(public) == 1 else "main"
