"""The entry point: finds the command, and turns errors into messages and exit statuses."""

import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from ireeharness.cli import status
from ireeharness.errors import HarnessError, UsageError
from ireeharness.results import Fault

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
    "explain": "Read a sanitizer, debugger or crash log.",
    "export": "Write the MLIR, the module and the parameters.",
    "build": "Build the plain, ASan or TSan flavour.",
    "ios": "Run in the iOS simulator.",
    "doctor": "Say which lanes can run here.",
    "cache": "List or prune the cache.",
}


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
def _group() -> None:
    """Finds which layer is at fault when an IREE program crashes, hangs or miscomputes."""


def execute(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit status."""
    try:
        return int(_group.main(arguments, "ireeharness", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return status.USAGE
    except (KeyboardInterrupt, click.Abort):
        click.echo("Interrupted.", err=True)
        return status.INTERRUPTED
    except Fault as fault:  # from a command that builds and runs nothing
        click.echo(f"{fault.finding.message}\n`ireeharness triage` looks into it.", err=True)
        return status.FINDING
    except HarnessError as error:
        usage = isinstance(error, UsageError)
        click.echo(f"{'Error' if usage else 'Cannot test'}: {error}", err=True)
        return status.USAGE if usage else status.CANNOT_TEST
    except OSError as error:  # a full disk, a read-only folder, a file that vanished
        where = f" ({error.filename})" if error.filename else ""
        click.echo(f"Cannot test: {error.strerror or error}{where}", err=True)
        return status.CANNOT_TEST
    except Exception:
        # Python would exit with 1, which scripts take for a finding in the user's program.
        sys.excepthook(*sys.exc_info())
        click.echo("Cannot test: this is a fault of ireeharness. Please report it.", err=True)
        return status.CANNOT_TEST


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    sys.exit(execute())
