"""Takes the user's own flags away, to name those without which the fault goes."""

from dataclasses import dataclass, field
from functools import partial

from ireeharness.commands.triage import flag_changes
from ireeharness.commands.triage.controls import Controls
from ireeharness.commands.triage.investigation import Investigation
from ireeharness.culprits.flags import Cure, Outcome, cures
from ireeharness.culprits.search import Lead
from ireeharness.results.report import Culprit
from ireeharness.units import count, listed

_NAME = "taking your flags away"
# Of the remaining budget, for the whole search.
_SHARE = 1 / 3
_MOST_NAMED = 3


@dataclass(frozen=True)
class Found:
    lead: Lead = field(default_factory=Lead)
    workaround: str | None = None


def search(study: Investigation, controls: Controls) -> Found:
    symptom, workload = controls.symptom, controls.workload
    flags = flag_changes.of_compiler(workload, symptom.lane)
    # The number of workers changes how often any race comes, and says nothing of its cause.
    if not symptom.finding.in_compiler and controls.is_certain:
        # The symptom's lane may have flags that we added, to bring the fault out.
        users = flag_changes.of_runtime(workload, study.users_lane)
        flags += [flag for flag in flag_changes.of_runtime(workload, symptom.lane) if flag in users]
    if not flags:
        return Found()
    if controls.is_rare:
        study.remark(_NAME, "skip", "The fault is too rare to tell whether it goes without one.")
        return Found()
    until, caveats = study.seconds_left * (1 - _SHARE), dict[frozenset[str], str]()

    def test(removed: frozenset[str]) -> Outcome:
        if study.seconds_left <= until:
            study.remark(_NAME, "skip", "The time ran out before each had been tried.")
            return Outcome.UNKNOWN
        seen = controls.attempt(
            _name(flags, removed),
            flag_changes.lane_without(removed, workload, symptom.lane),
            partial(flag_changes.workload_without, removed),
            study.seconds_left - until,
        )
        if seen.status == "pass":
            caveats[removed] = seen.caveat
            return Outcome.GONE
        return Outcome.STAYS if seen.is_like(symptom.finding) else Outcome.UNKNOWN

    if not (found := cures(flags, test)):
        return Found()
    guilty = [flag for flag in flags if any(flag in cure.guilty for cure in found)]
    best = found[0].without
    return Found(
        Lead(Culprit(flags=guilty), summary=_summary(found)),
        f"leave out {listed(best)}{caveats[frozenset(best)]}",
    )


def _name(flags: list[str], removed: frozenset[str]) -> str:
    """Tells each set from the others, by what it lacks or by what it has."""
    gone, kept = ([flag for flag in flags if (flag in removed) == out] for out in (True, False))
    if len(gone) > _MOST_NAMED and not kept:
        return f"without your {count(len(gone), 'flag')}"
    if len(gone) > max(_MOST_NAMED, len(kept)):
        return f"with only {' '.join(kept)}"
    return f"without {' '.join(gone)}"


def _summary(found: list[Cure]) -> str:
    ways = [
        f"without {'both ' if len(cure.without) == 2 else ''}{listed(cure.without)}"
        for cure in found
    ]
    return f"The fault goes {', and also '.join(ways)}."
