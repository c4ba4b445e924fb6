"""What a number of trials shows about a failure rate."""

import math

CONFIDENCE = 0.95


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
