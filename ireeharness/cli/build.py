import shutil
from pathlib import Path

import click

from ireeharness.cli import status
from ireeharness.cli.options import workload_command
from ireeharness.cli.output import JSON_LISTING, listing_files, require_writable
from ireeharness.cli.request import Request
from ireeharness.errors import UsageError

_PATH = click.Path(path_type=Path)


@workload_command("build", reports=False)
@click.option("--project", type=_PATH, metavar="DIR", help="Build your own CMake project.")
@click.option(
    "--build-dir", type=_PATH, metavar="DIR", help="Its tree; DIR/build-FLAVOUR by default."
)
@click.option("--cmake-flag", "cmake_flags", multiple=True, metavar="FLAG", help="For its CMake.")
@click.option("--output", "-o", type=_PATH, metavar="FILE", help="Copy the module here.")
@JSON_LISTING
def command(
    request: Request,
    project: Path | None,
    build_dir: Path | None,
    cmake_flags: tuple[str, ...],
    output: Path | None,
    listing: Path | None,
) -> int:
    """Builds one flavour: our native code and the workload's module, or your own project.

    `run` and `matrix` build what they lack by themselves. CC and CXX choose the compiler.
    """
    from ireeharness.commands.build import build, build_own

    if project is None and (build_dir or cmake_flags):
        raise UsageError("--build-dir and --cmake-flag are for a project", "Give --project too.")
    files = listing_files(listing)
    if output:
        require_writable(output, "--output")
    lane = request.lane
    products: dict[str, Path] = {}
    if project:
        products |= build_own(project, lane, tree=build_dir, cmake_arguments=cmake_flags)
    named = click.get_current_context().get_parameter_source("source")
    if project is None or output or named is click.core.ParameterSource.COMMANDLINE:
        products |= build(request.workload(make_inputs=False), lane, request.limits)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        products["module"] = Path(shutil.copy(products["module"], output)).absolute()

    files.say(f"Built the {lane.sanitizer} flavour:")
    for role, path in products.items():
        files.say(f"  {role:{max(map(len, products))}}  {path}")
    files.write_listing({"sanitizer": lane.sanitizer, "products": products})
    return status.CLEAN
