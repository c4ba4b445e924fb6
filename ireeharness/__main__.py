"""Starts the command line. Importing it takes long enough for Ctrl-C to come meanwhile."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    try:
        from ireeharness.host import interrupts

        interrupts.install()
        with interrupts.deferred():
            from ireeharness.cli import main as command_line
        command_line.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
