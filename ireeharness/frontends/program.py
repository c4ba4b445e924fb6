"""A `.mlir`, `.mlirbc` or `.vmfb` file, with one call, or one for each function of a test file."""

from pathlib import Path

from ireeharness.compiler.tools import compiler_of
from ireeharness.errors import UsageError
from ireeharness.host import cache, child
from ireeharness.reference.choice import reference_for
from ireeharness.results import Lane
from ireeharness.workload import Call, Workload, files
from ireeharness.workload.options import WorkloadOptions, check_call_count
from ireeharness.workload.spec import is_module

_EVERY_TEST = "*"


def load(source: str, options: WorkloadOptions) -> Workload:
    inputs, expected = options.call_values()
    program, steps = files.program(Path(source), options.params), options.steps or 1
    name, tests = options.function, list[str]()
    if name == _EVERY_TEST:
        name, tests = "", _tests(program, has_values=bool(inputs or expected))
    elif not name:
        name, tests = _unnamed(program, has_values=bool(inputs or expected))
    calls = tuple(map(Call, tests)) or (Call(name, inputs, expected),)
    check_call_count(len(calls) * steps)
    reference = reference_for(program)
    return Workload(
        Path(source).name, program, calls * steps, separate=bool(tests), reference=reference
    )


def _tests(program: Path, has_values: bool) -> list[str]:
    functions = {} if is_module(program) else _as_the_compiler_reads(program)
    functions = functions or files.public_functions(program)
    tests = [name for name in files.tests_among(functions) if not functions[name]]
    if has_values or not tests:
        raise UsageError(
            "Tests take no values"
            if has_values
            else f"{program} has no function without arguments",
            "Name one function with --function.",
        )
    return tests


def _unnamed(program: Path, has_values: bool) -> tuple[str, list[str]]:
    """`main` or the only function, or else all that take no arguments.

    With neither, it is left to the compiled module to tell, or to say what it has.
    """
    functions = files.public_functions(program)
    if not (has_values or "main" in functions or is_module(program)):
        functions = _as_the_compiler_reads(program) or functions
    if "main" in functions:
        return "main", []
    own = files.tests_among(functions) or list(functions)
    if len(own) == 1:
        return own[0], []
    return "", [] if has_values else [name for name in own if not functions[name]]


def _as_the_compiler_reads(program: Path) -> dict[str, bool]:
    """A test that skimming had missed would pass unseen. Empty if the program cannot be read."""
    eliding = [f"--mlir-elide-{what}-if-larger=8" for what in ("elementsattrs", "resource-strings")]
    with cache.scratch() as folder:
        printed = folder / "printed.mlir"
        argv: child.Argv = [
            compiler_of(Lane()).tool("iree-opt"),
            program.absolute(),
            *eliding,
            "-o",
            printed,
        ]
        failed = child.run(argv, who="iree-opt").returncode
        return {} if failed else files.public_functions(printed, printed=True)
