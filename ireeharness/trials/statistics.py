"""What a number of trials shows about a failure rate, and how many it takes to trust a pass.

A failure that was seen is a fact. A pass is only the absence of one. Once the failure has been
seen somewhere, `trials_to_tell` says how many clean trials clear another lane or point of it.
Before that, `trials_to_clear` does, for a rate that is assumed.
"""

import functools
import math

from ireeharness.results.report import Count

CONFIDENCE = 0.95
# A fault that came once in a million trials would otherwise ask for days of them.
MOST_TRIALS = 1_000_000


def interval(failures: int, trials: int, confidence: float = CONFIDENCE) -> tuple[float, float]:
    """Clopper and Pearson's exact interval.

    It is one-sided where no trial failed, or all did: 1,000 clean trials give (0, 0.3%).
    """
    if not trials:
        return 0.0, 1.0
    if not failures:
        return 0.0, rate_below(trials, confidence)
    if failures == trials:
        return 1.0 - rate_below(trials, confidence), 1.0
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    return (
        float(betaincinv(failures, trials - failures + 1, tail)),
        float(betaincinv(failures + 1, trials - failures, 1 - tail)),
    )


def rate_below(clean_trials: int, confidence: float = CONFIDENCE) -> float:
    """The highest failure rate that so many clean trials leave plausible."""
    return -math.expm1(math.log1p(-confidence) / clean_trials) if clean_trials else 1.0


def trials_to_clear(rate: float, confidence: float = CONFIDENCE) -> int:
    """How many clean trials show that the failure rate is below `rate`, which must be positive."""
    if rate >= 1:
        return 1
    return max(1, math.ceil(math.log1p(-confidence) / math.log1p(-rate)))


def chance_of_missing(failures: int, trials: int, clean: int) -> float:
    """The chance of `clean` passes in a row at a point like one that failed so often.

    It is Fisher's exact test, so it needs no assumption about the rate.
    """
    return math.prod((trials - i) / (trials + clean - i) for i in range(failures))


def chance_of_so_many(tried: Count, control: Count) -> float:
    """Fisher's exact test: the chance of at least `tried`'s failures, if it is like `control`."""
    both = tried + control
    ways = sum(
        math.comb(tried.trials, own) * math.comb(control.trials, both.failures - own)
        for own in range(tried.failures, both.failures + 1)
    )
    return ways / math.comb(both.trials, both.failures)


@functools.lru_cache(maxsize=4096)
def trials_to_tell(failures: int, trials: int, risk: float) -> int:
    """The fewest clean trials whose `chance_of_missing` is within `risk`."""
    low, high = 0, MOST_TRIALS
    while high - low > 1:
        middle = (low + high) // 2
        if chance_of_missing(failures, trials, middle) <= risk:
            high = middle
        else:
            low = middle
    return high
