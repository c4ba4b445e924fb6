"""The commands of an `ios` run, without running any that changes something."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from ireeharness import locations
from ireeharness.apple import inserted, spawned, targets
from ireeharness.commands.ios import plan, simctl, simulator
from ireeharness.commands.ios.plan import SimulatorOptions
from ireeharness.compiler import flags as compile_flags
from ireeharness.engines import stock
from ireeharness.engines.embedded import runtimes
from ireeharness.engines.select import choose, resolve
from ireeharness.errors import CannotTest
from ireeharness.results import Lane, Sanitizer
from ireeharness.toolchain import cmake
from ireeharness.workload import Value, Workload
from ireeharness.workload.spec import is_module

_LONGEST_INPUT = 200


def dry_run(
    workload: Workload, lane: Lane | None = None, options: SimulatorOptions | None = None
) -> list[str]:
    """Lines of shell. What only a real run can name stands in angle brackets."""
    options = options or SimulatorOptions()
    planned = plan.make(workload, lane or Lane(), options)
    lines = [shlex.join(simctl.command("list", "-j"))]
    try:
        installed = simctl.installed()
    except CannotTest:
        lines.insert(0, "# There is no Xcode here, so these are the commands for a Mac.")
        named = options.simulator and simulator.Simulator(options.simulator, options.simulator)
        chosen = named or simulator.new("<iPhone>", f"<iOS {options.ios_version or 'runtime'}>", "")
    else:
        chosen = simulator.choose(installed, planned.arch, options.simulator, options.ios_version)
    lines += _inserted_libraries(planned.arch)
    lines += [shlex.join(argv) for argv in (chosen.creation(), chosen.boot()) if argv]
    for each in planned.lanes():
        steps = _lane_commands(workload, resolve(workload, each), chosen.launcher)
        lines += [f"# {each.label}", *(step for step in steps if step not in lines)]
    if cleanup := chosen.cleanup():
        lines += ["# Also after a failure or Ctrl-C", *map(shlex.join, cleanup)]
    return lines


def _inserted_libraries(arch: str) -> Iterator[str]:
    yield "# A real run adds these libraries to each spawn, in SIMCTL_CHILD_DYLD_INSERT_LIBRARIES"
    built = [f"ireeharness_{name}" for name in inserted.NAMES]
    yield from _build("<libraries>", "plain", f"-DCMAKE_OSX_ARCHITECTURES={arch}", built)


def _build(tree: str, sanitizer: Sanitizer, definition: str, built: list[str]) -> Iterator[str]:
    yield _line(
        {},
        *("cmake", "-S", locations.sources(), "-B", tree, "-GNinja"),
        f"-DCMAKE_TOOLCHAIN_FILE={cmake.toolchain_file(sanitizer)}",
        f"-DIREEHARNESS_PLATFORM={inserted.toolchain_file()}",
        definition,
    )
    yield _line({}, "cmake", "--build", tree, "--target", *built)


def _lane_commands(workload: Workload, lane: Lane, launcher: tuple[str, ...]) -> Iterator[str]:
    variables = {} if lane.sanitizer == "plain" else spawned.environment({})
    wanted = {n: v for n, v in variables.items() if f"_{lane.sanitizer.upper()}_" in n}
    if workload.is_executable:
        yield _line(wanted, *launcher, workload.program.absolute(), *workload.arguments or ())
        return
    modules = []
    for program in workload.programs:
        if is_module(program):
            modules.append(str(program.absolute()))
            continue
        flavour = lane.sanitizer if lane.target_backend == "llvm-cpu" else "plain"
        modules.append(f"<{program.stem}-{lane.target_backend}-{flavour}.vmfb>")
        yield _compile(workload, lane, program, modules[-1])
    runtime = runtimes.inspect(lane.runtime) if lane.runtime else None
    if runtime and choose(workload, lane).needs_build:
        tree, where = f"<{lane.sanitizer}-build>", f"-DIREERuntime_DIR={runtime.cmake_dir}"
        yield from _build(tree, lane.sanitizer, where, ["ireeharness_runner"])
        runner = f"{tree}/native/runner/ireeharness-runner"
        yield _line(wanted, *launcher, runner, f"<plan for {lane.label}>", "<journal>")
        return
    tool = runtime.tool if runtime else f"<your {lane.sanitizer} iree-run-module>"
    yield _line(wanted, *launcher, tool, *_tool_flags(workload, lane, modules))


def _compile(workload: Workload, lane: Lane, program: Path, module: str) -> str:
    target_flags: list[str] = []
    if lane.target and lane.target_backend == "llvm-cpu":
        target_flags = targets.compile_settings(lane.target, lane.sanitizer)[0]
    flags = compile_flags.choose(workload, lane, program, target_flags)
    linker = {targets.SYSTEM_LINKER_VARIABLE: "ireeharness-ld"} if target_flags else {}
    return _line(linker, *stock.compile_command(program, flags, module))


def _tool_flags(workload: Workload, lane: Lane, modules: list[str]) -> list[str]:
    function, several = workload.calls[0].function, len(workload.calls) > 1
    if several:
        function, modules = "main", [*modules, f"<the {len(workload.calls)} calls>"]
    given = [value for call in workload.calls for value in call.inputs if isinstance(value, Value)]
    if given and (several or any(value.array.size > _LONGEST_INPUT for value in given)):
        inputs = ["<each input>"]
    else:
        inputs = [value.spell() for value in given]
    flags = [*stock.run_flags(workload, lane), "--output=@<each output>"]
    return stock.run_arguments(
        lane.hal_driver, modules, workload.parameters, function, inputs, flags
    )


def _line(variables: dict[str, str], *argv: object) -> str:
    assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    return " ".join([*assignments, shlex.join(map(str, argv))])
