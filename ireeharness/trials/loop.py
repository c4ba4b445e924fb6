"""The trial loop: runs seeds on one runner, has each trial judged, and yields tallies."""

import time
from collections.abc import Iterator
from dataclasses import replace

from ireeharness.engines.base import OnCall, Runner, Trial
from ireeharness.engines.chaos.perturbation import Perturbation
from ireeharness.results import Finding
from ireeharness.results.lane import EVERY_SITE
from ireeharness.results.signature import merge
from ireeharness.trials import finite, judge
from ireeharness.trials.judge import Judgement
from ireeharness.trials.summary import summarize
from ireeharness.trials.tally import Tally, Variant

# The longest that a worker runs on without telling us, and so the most that Ctrl-C loses.
_STRETCH_SECONDS = 0.25

# A process is shut down once it has lived this many times as long as its first trial took. Faults
# of start-up and teardown then get a twentieth of the time, however long a start takes here.
_LIFETIME_IN_STARTS = 20
# Asking a reference takes seconds. A module that gives more results than this is unsteady anyway.
_MOST_ASKED = 8
_MOST_NOTED = 4


class TrialLoop:
    """Belongs to one thread at a time. The runner is the caller's to close."""

    def __init__(
        self,
        runner: Runner,
        *,
        fresh: bool = False,
        right: Trial | None = None,
        module: str = "",
        on_call: OnCall | None = None,
    ) -> None:
        """`fresh`: a process for each trial. `right`: the known result, in place of a vote.
        `module` names the code that runs, where tallies from several machines are added up.
        """
        self.runner = runner
        self.usual = right
        """A trial with the most common result so far."""
        self._first: Trial | None = None
        self._latest: Trial | None = None
        self._fresh, self._voting, self._module = fresh, right is None, module
        self._on_call = on_call
        self._is_exact = judge.is_repeatable(runner.setting.lane)
        self._has_computed = any(any(c.expected_from) for c in runner.setting.workload.calls)
        self._judgements: dict[int, Judgement] = {}
        self._votes = Tally()
        self._shown: set[bool] = set()
        self._renew_at: float | None = None

    @property
    def typical(self) -> Trial | None:
        """The first trial that ran to its end, unless it was outvoted; or else the very first."""
        first = self._first
        if first and first.findings and _whole(first, self.runner):
            return first
        return self.usual or first or self._latest

    @property
    def excuses(self) -> list[str]:
        """Why the usual result is no fault, where it differs from a computed one."""
        judgement = self._judgements.get(self.usual.digest) if self.usual else None
        return judgement.notes(self.runner.setting.lane.label) if judgement else []

    def show_again(self) -> None:
        """Has the next trial that fails come with its example, as the first did."""
        self._shown.discard(True)

    def run(
        self, seeds: range, until: float, closing: bool = False, seed: int | None = None
    ) -> Iterator[Tally]:
        """Runs at least one of the seeds, and goes on in order up to that `time.monotonic()`.

        With `closing`, the last of them is run as the process's last trial. With `seed`, every
        trial has that one, and `seeds` only number them.
        """
        while seeds:
            self._require_same_files()
            now = time.monotonic()
            renew = self._fresh or (self._renew_at is not None and now > self._renew_at)
            routine = seeds[:-1] if closing else seeds
            if self.usual and routine and self._renew_at and not renew and seed is None:
                seconds = min(until - now, _STRETCH_SECONDS)
                done, trial = self.runner.repeat(routine, self.usual, seconds)
                if done:
                    yield self._passed(self.usual, seeds[:done])
                    seeds = seeds[done:]
            else:
                perturbation = self.runner.chaos.at(seeds[0] if seed is None else seed)
                trial = self._perturbed(perturbation, last=renew or not routine)
            if trial:
                yield self._count(trial, seeds[0])
                seeds = seeds[1:]
            if (trial and trial.skipped) or time.monotonic() > until:
                return

    def _perturbed(self, perturbation: Perturbation, last: bool) -> Trial:
        def follow(index: int, trial: Trial) -> None:
            self._latest = trial
            if self._on_call:
                self._on_call(index, trial)

        began = time.monotonic()
        self._latest = self.runner.trial(perturbation, last=last, on_call=follow)
        if last:
            self._renew_at = None
        elif self._renew_at is None:
            self._renew_at = began + (time.monotonic() - began) * _LIFETIME_IN_STARTS
        return self._latest

    def _require_same_files(self) -> None:
        """Large inputs and expected results are mapped from their files, and change with them."""
        self.runner.setting.stamps.require_unchanged()

    def _count(self, trial: Trial, number: int) -> Tally:
        self._require_same_files()
        if wrong := self._wrong_results(trial):
            self._require_same_files()  # a reference may have taken long
        trial.findings = merge([*trial.findings, *wrong])
        if trial.skipped and not trial.findings:
            return Tally(skipped=trial.skipped)
        if not self._first or (_whole(trial, self.runner) and not _whole(self._first, self.runner)):
            self._first = trial
        odd = self._difference(trial, self.usual) if self.usual else None
        faults = list(trial.findings)
        if odd and (faults or not self._voting) and all(f.kind != odd.kind for f in faults):
            faults.append(odd)
        faults = [_labelled(finding, trial) for finding in faults]
        if faults:
            tally = Tally(
                seeds=((number, number + 1),),
                faulty=1,
                faults=tuple(finding.replace(count=1) for finding in faults),
                faulty_steps=self._steps(trial, faults[0].call),
            )
        else:
            tally = self._vote(trial, odd, number)
        if bool(faults) not in self._shown and (faults or trial is self.usual or not self._voting):
            self._shown.add(bool(faults))
            if faults:
                trial.take_timeline()
            example = summarize(self.runner, replace(trial, findings=faults))
            if not faults:
                stock = judge.rejected_by_stock(self.runner.setting.workload, trial)
                example.notes += [*self.excuses, *list(stock.values())[:_MOST_NOTED]]
                example.notes += finite.notes(self.runner.setting, trial)
            tally = tally.replace(example=example)
        return tally

    def _wrong_results(self, trial: Trial) -> list[Finding]:
        setting = self.runner.setting
        wrong = judge.against_user(setting, trial)
        if setting.workload.check_finite and (not_finite := finite.find(setting, trial)):
            wrong.append(not_finite)
        if not self._has_computed:
            return wrong
        # Once the module has given bits that need no excuse, no others of its can have one.
        settled = self.usual and self._is_exact and not self._judged(self.usual, True).excuses
        fault = self._judged(trial, not settled and len(self._judgements) < _MOST_ASKED).fault
        return [*wrong, fault] if fault else wrong

    def _judged(self, trial: Trial, ask: bool) -> Judgement:
        if (judgement := self._judgements.get(trial.digest)) is None:
            judgement = judge.against_computed(self.runner.setting, trial, ask)
            if ask and (judgement.fault or judgement.excuses or trial is self.usual):
                self._judgements[trial.digest] = judgement
        return judgement

    def _vote(self, trial: Trial, odd: Finding | None, number: int) -> Tally:
        usual = self.usual = self.usual or trial
        if odd is None:
            return self._passed(usual, range(number, number + 1))
        tally = Tally(seeds=((number, number + 1),), variants=(self._odd(trial, odd, usual, 1),))
        self._votes += Tally(variants=tally.variants)
        if self._votes.usual[0].digest == trial.digest and (back := self._difference(usual, trial)):
            self.usual = trial
            self._shown.discard(False)
            tally += Tally(variants=(self._odd(usual, back, trial, 0),))
        return tally

    def _passed(self, like: Trial, seeds: range) -> Tally:
        variants = (self._variant(like, len(seeds), seeds.start),)
        self._votes += Tally(variants=variants)
        return Tally(seeds=((seeds.start, seeds.stop),), variants=variants)

    def _odd(self, trial: Trial, finding: Finding, usual: Trial, count: int) -> Variant:
        variant = self._variant(trial, count, trial.seed)
        return variant.replace(finding=_labelled(finding, trial), against=usual.digest)

    def _variant(self, trial: Trial, count: int, seed: int) -> Variant:
        digest = trial.digest if self._is_exact else 0
        steps = self._steps(trial)
        return Variant(module=self._module, digest=digest, count=count, seed=seed, steps=steps)

    def _difference(self, trial: Trial, usual: Trial) -> Finding | None:
        if not self._is_exact:
            return None
        setting = self.runner.setting
        return judge.against_same_module(setting, trial, usual, "the other trials", "trials")

    def _steps(self, trial: Trial, up_to: int | None = None) -> int:
        """Training steps, or calls where the workload has none."""
        calls = self.runner.setting.calls
        made = trial.results if up_to is None else range(up_to + 1)
        trains = any(call.role == "step" for call in calls)
        return sum(calls[index].role == "step" for index in made) if trains else len(made)


def _labelled(finding: Finding, trial: Trial) -> Finding:
    if chaos := str(trial.perturbation):
        finding = finding.replace(details={**finding.details, "chaos": chaos})
    if hold := trial.perturbation.hold:
        held = ",".join(trial.visits.suspects if hold.longest else EVERY_SITE)
        finding = finding.replace(details={**finding.details, "holds": held})
    return finding.replace(seed=trial.seed)


def _whole(trial: Trial, runner: Runner) -> bool:
    """Whether it made its last call."""
    setting = runner.setting
    stops_early = setting.workload.stop_below is not None and not trial.findings
    return stops_early or len(setting.calls) - 1 in trial.results
