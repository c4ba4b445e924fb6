"""What an oracle answers about a point, and how sure a search must be of a pass."""

from collections import Counter
from dataclasses import dataclass, field

from ireeharness.errors import UsageError
from ireeharness.results.report import CANNOT_TEST, PASS


@dataclass(frozen=True)
class Answer:
    """Some trials at one point, which stop at the first failure.

    An oracle may make more trials than it was asked for, or fewer if it has run out of time.
    """

    outcome: str
    """`PASS`, `CANNOT_TEST`, or the name of a failure."""
    trials: int = 1
    certain: bool = False
    """The outcome is no matter of chance, as when a compiler refuses a program."""


@dataclass(frozen=True, kw_only=True)
class Confidence:
    error_rate: float = 0.01
    """The chance of a wrong answer, if a failure is about as frequent wherever it occurs."""
    min_rate: float = 0.1
    """The rarest failure to look for while none has been seen. After that, its own rate counts."""

    def __post_init__(self) -> None:
        if not (0 < self.error_rate < 1 and 0 < self.min_rate <= 1):
            raise UsageError(
                "The error rate must be above 0 and below 1, and the least failure rate above 0 "
                "and at most 1",
                "Write them like 0.01.",
            )


@dataclass
class PointRecord:
    """All the answers at one point."""

    trials: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    stray: str | None = None
    """A failure that came once, here alone, and never again. It is not counted."""
    closed: bool = False
    """Whether asking again is of no use."""

    def add(self, answer: Answer, asked: int) -> None:
        if answer.outcome == CANNOT_TEST:
            self.closed = True
            return
        self.trials += answer.trials
        if answer.outcome != PASS:
            self.failures[answer.outcome] += 1
        self.closed |= answer.certain or (answer.outcome == PASS and answer.trials < asked)

    @property
    def outcome(self) -> str:
        if self.failures:
            return max(self.failures, key=self.failures.__getitem__)
        return PASS if self.trials else CANNOT_TEST

    def agrees(self, other: "PointRecord") -> bool:
        """One fault can show in several ways, so a single failure in common is enough."""
        return self.outcome == other.outcome or bool(self.failures.keys() & other.failures.keys())
