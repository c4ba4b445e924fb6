"""The errors that reach users. Library code raises them; only the command line prints them."""


class HarnessError(Exception):
    """A problem that the user can act on: what went wrong, and what to do next."""

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause.rstrip('.')}. {self.next_step}" if self.next_step else self.cause


class UsageError(HarnessError):
    """The options or input files are wrong (exit status 2)."""


class WrongInputCount(UsageError):
    """It is known from the source, so nothing needs to be compiled first."""


class CannotTest(HarnessError):
    """The request is sound, but this machine or release cannot run it (exit status 125)."""


class InputRefused(CannotTest):
    """The program's own framework refuses these inputs, as it does an index past a table's end.

    Whatever IREE makes of them is then not its fault.
    """

    def __init__(self, cause: str, next_step: str = "", source: str | None = None) -> None:
        super().__init__(cause, next_step)
        self.source = source
        """The `file:line` of the op that refuses them."""


class MachineTrouble(CannotTest):
    """The machine got in the way: a full disk, a ulimit, a kill, a file that was changed.

    What it cut short is no finding, and what came before it is no pass.
    """
