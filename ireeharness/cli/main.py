"""The entry point: finds the command, and turns errors into messages and exit statuses."""

import importlib
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from ireeharness.cli import status, streams
from ireeharness.cli.output import complain
from ireeharness.errors import HarnessError, UsageError
from ireeharness.host import cache, claims, interrupts, trouble
from ireeharness.results import Fault
from ireeharness.results.wording import one_line, without_ci_commands

# Each is the module of that name, which is imported only when it is run.
_COMMANDS = {
    "triage": "Say which layer is at fault. Start here.",
    "run": "Run a workload in one lane.",
    "matrix": "Run it on every driver and sanitizer, and compare.",
    "stress": "Make a rare failure common.",
    "merge": "Add up the shards of a stress campaign.",
    "bisect": "Find the IREE releases where the outcome changes.",
    "sweep": "Find the size at which a failure starts.",
    "shrink": "Cut a failing workload down.",
    "bundle": "Pack a reproducer and a bug report.",
    "replay": "Run a bundle again.",
    "capture": "Record a Python application as a workload.",
    "explain": "Read a sanitizer, debugger or crash log.",
    "export": "Write the MLIR, the module and the parameters.",
    "build": "Build the plain, ASan or TSan flavour.",
    "ios": "Run in the iOS simulator.",
    "doctor": "Say which lanes and detectors work here.",
    "cache": "List or prune the cache.",
}
_WITHOUT_TRIALS = ("cache", "capture", "explain", "merge")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"ireeharness.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        # iree-run-module spells its flags with underscores.
        "token_normalize_func": lambda token: token.replace("_", "-"),
    },
    epilog="Exit status: 0 nothing found, 1 a finding, 2 bad usage or input, "
    "125 cannot be tested here, 130 interrupted.",
)
@click.version_option(package_name="ireeharness")
@click.pass_context
def _group(ctx: click.Context) -> None:
    """Finds which layer is at fault when an IREE program crashes, hangs or miscomputes."""
    if ctx.invoked_subcommand not in _WITHOUT_TRIALS:
        cache.sweep()
        ctx.with_resource(cache.in_use())


def execute(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit status."""
    try:
        with trouble.recognized(), claims.checked():
            trouble.fit_into_limits()
            return int(_group.main(arguments, "ireeharness", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        text, message = shown.getvalue(), click.unstyle(error.format_message())
        if not isinstance(error, click.exceptions.NoArgsIsHelpError):
            text = text.replace(message, one_line(message))
        click.echo(without_ci_commands(text), err=True, nl=False)
        return status.USAGE
    except Fault as fault:  # from a command that builds and runs nothing
        complain(fault.finding.message)
        complain("`ireeharness triage` looks into it.")
        return status.FINDING
    except (KeyboardInterrupt, Exception) as error:
        return _give_up(error)


def _give_up(error: BaseException) -> int:
    # Ctrl-C within an import or a library can come out as any error.
    if isinstance(error, KeyboardInterrupt | click.Abort) or interrupts.received():
        complain("Interrupted.")
        return status.INTERRUPTED
    if isinstance(error, UsageError):
        complain(f"Error: {error}")
        return status.USAGE
    if isinstance(error, HarnessError):
        complain(f"Cannot test: {error}")
    else:  # Python would exit with 1, which scripts take for a finding in the user's program
        sys.excepthook(type(error), error, error.__traceback__)
        complain("Cannot test: this is a fault of ireeharness. Please report it.")
    return status.CANNOT_TEST


def main() -> NoReturn:
    interrupts.install()
    streams.install()
    outcome = execute()
    interrupts.ignore()
    sys.exit(outcome)
