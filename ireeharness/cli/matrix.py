from ireeharness.cli.options import workload_command
from ireeharness.cli.request import Request
from ireeharness.results import CPU_DRIVERS, SANITIZERS, Report


@workload_command("matrix")
def command(request: Request) -> Report:
    """Runs local-sync, local-task and vmvx under plain, asan and tsan, and compares them.

    Repeat --driver and --sanitizer, or list them with commas, for a part of that grid.
    """
    from ireeharness.commands.matrix import matrix

    return matrix(
        request.workload(brief=True, read_state=True),
        request.base,
        request.limits,
        drivers=request.drivers or CPU_DRIVERS,
        sanitizers=request.sanitizers or SANITIZERS,
        runtimes=request.runtimes,
        seed=request.seed,
    )
