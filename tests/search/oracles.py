"""Simulated flaky oracles."""

import math
import random

from ireeharness.results.report import CANNOT_TEST, PASS
from ireeharness.trials.search.answers import Answer


class Simulated:
    """`truth` gives a point's outcome. Each trial at a failing point shows it with that rate."""

    def __init__(self, truth, rate=1.0, seed=0, most=math.inf):
        self.truth, self.rate, self.most = truth, rate, most
        self.random = random.Random(seed)
        self.points, self.trials = set(), 0

    def __call__(self, point, trials):
        assert trials >= 1
        self.points.add(point)
        outcome, trials = self.truth(point), min(trials, self.most)
        if outcome == CANNOT_TEST:
            return Answer(outcome)
        if outcome == "compile error":
            return Answer(outcome, certain=True)
        wait = math.inf if outcome == PASS else self._wait()
        self.trials += min(wait, trials)
        if wait > trials:
            return Answer(PASS, trials)
        return Answer(self.random.choice(outcome.split("|")), wait)

    def _wait(self):
        if self.rate == 1:
            return 1
        return 1 + int(math.log(1 - self.random.random()) / math.log(1 - self.rate))
