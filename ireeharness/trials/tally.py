"""What a set of trials showed. Tallies add up in any order, and do not grow with the trials.

Which result is the right one is only decided when a tally is read: it is the one that most trials
of the same module gave. So a wrong first trial, or a whole shard that is wrong, is still the odd
one out.
"""

from typing import Self

import msgspec

from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.results import Details, Finding, LaneResult
from ireeharness.results.copyable import Copyable
from ireeharness.results.report import Count, Mode
from ireeharness.results.signature import merge, signature
from ireeharness.trials import seeds as seed_sets
from ireeharness.trials.seeds import Seeds

# A race between floats gives another result every time. Beyond this many, the rarest are settled
# as wrong, which the right one escapes unless it is as rare as they are.
_MOST_VARIANTS = 32

# Signatures hold no addresses, so only a fault that corrupts stacks at random makes this many.
_MOST_FINDINGS = 100

# Where no two trials agree, more of them will not show which result is the right one.
_MOST_TIED = 5

_MOST_LEADS = 4

_DIFFERS = "The results differ from those of most other trials"


class Variant(Copyable, msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The trials of one module that gave the same bits, and showed no other fault."""

    module: str
    digest: int
    count: int
    seed: int
    """The lowest."""
    steps: int
    """In one such trial."""
    finding: Finding | None = None
    """How it differs from the variant with the digest `against`, where both were at hand."""
    against: int | None = None


class Tally(Copyable, msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    seeds: Seeds = ()
    variants: tuple[Variant, ...] = ()
    """The most common first."""
    faulty: int = 0
    """The trials that failed whatever the others gave."""
    faults: tuple[Finding, ...] = ()
    faulty_steps: int = 0
    """How many steps those trials made, up to their faults."""
    example: LaneResult | None = None
    """One trial in full: the first that failed by itself, or else one with the usual result."""
    skipped: str | None = None
    """Why a trial was given up. It is not among `seeds`."""
    machine_trouble: bool = False
    """Whether that was the machine's doing."""
    modes: dict[Mode, Count] = {}
    """Where the trials were of several kinds."""
    sites: tuple[int, int] = (0, 0)
    """Those held and those executed, in the sweep that has come furthest. Without a sweep, the
    second is 0."""
    leads: tuple[tuple[str, ...], ...] = ()
    """The sites that were held in the first few trials to fail with holds, the latest first."""
    notes: tuple[str, ...] = ()

    def __add__(self, other: Self) -> "Tally":
        """Raises `seeds.Overlap` rather than count a seed twice."""
        variants = _pooled([*self.variants, *other.variants])
        settled = _odd_ones(variants, after=_MOST_VARIANTS)
        faults = [*self.faults, *other.faults, *(_finding(v, variants) for v in settled if v.count)]
        failed = self.example and self.example.status == "fail"
        return Tally(
            seeds=seed_sets.join(self.seeds, other.seeds),
            variants=tuple(v for v in variants if all(v is not other for other in settled)),
            faulty=self.faulty + other.faulty + sum(v.count for v in settled),
            faults=_merged(faults),
            faulty_steps=self.faulty_steps + other.faulty_steps + sum(map(_steps_if_odd, settled)),
            example=self.example if failed else other.example or self.example,
            skipped=self.skipped or other.skipped,
            machine_trouble=self.machine_trouble or other.machine_trouble,
            modes={
                mode: self.modes.get(mode, Count()) + other.modes.get(mode, Count())
                for mode in self.modes | other.modes
            },
            sites=max(self.sites, other.sites),
            leads=(self.leads + other.leads)[:_MOST_LEADS],
            notes=tuple(dict.fromkeys(self.notes + other.notes)),
        )

    @classmethod
    def given_up(cls, error: CannotTest) -> Self:
        return cls(skipped=str(error), machine_trouble=isinstance(error, MachineTrouble))

    def beyond(self, known: "Tally") -> Self:
        """Without the stacks and the example that adding it to `known` would drop anyway."""
        told = {finding.signature: finding for finding in known.faults}

        def brief(finding: Finding) -> Finding:
            first = told.get(finding.signature)
            if first is None or _rank(finding) < _rank(first):
                return finding
            return finding.replace(stacks=()) if first.stacks else finding

        has_example = known.example and known.example.status == "fail"
        return self.replace(
            faults=tuple(map(brief, self.faults)),
            example=None if has_example else self.example,
            leads=self.leads[: _MOST_LEADS - len(known.leads)],
            notes=tuple(note for note in self.notes if note not in known.notes),
        )

    def without_skip(self) -> Self:
        """For a file: what ended this sitting says nothing of the next."""
        return self.replace(skipped=None, machine_trouble=False)

    def checked(self) -> Self:
        """For one that was read from a file. Raises `ValueError` unless its counts agree."""
        counts = [self.faulty, *(variant.count for variant in self.variants)]
        if seed_sets.join(self.seeds) != self.seeds or min(counts) < 0:
            raise ValueError("its seeds or counts are impossible")
        if sum(counts) != self.trials or bool(self.faulty) != bool(self.faults):
            raise ValueError("its counts do not add up")
        return self

    @property
    def trials(self) -> int:
        return seed_sets.count(self.seeds)

    @property
    def usual(self) -> list[Variant]:
        """The most common result of each module."""
        return list({v.module: v for v in reversed(self.variants)}.values())

    @property
    def failures(self) -> int:
        return self.faulty + sum(v.count for v in _odd_ones(self.variants))

    @property
    def findings(self) -> list[Finding]:
        odd = [variant for variant in _odd_ones(self.variants) if variant.count]
        return list(_merged([*self.faults, *(_finding(v, self.variants) for v in odd)]))

    @property
    def has_failed(self) -> bool:
        """Whether it is known which trial failed. Of two that differ, it takes a third to tell."""
        odd = _odd_ones(self.variants)
        outvoted = any(_usual_for(v, self.variants).count > v.count for v in odd)
        return bool(self.faulty) or outvoted or len(odd) + 1 >= _MOST_TIED

    @property
    def steps(self) -> int:
        """All the steps that were made, leaving out those after a trial's fault."""
        odd = sum(map(_steps_if_odd, _odd_ones(self.variants)))
        return self.faulty_steps + odd + sum(v.count * v.steps for v in self.usual)


def _pooled(variants: list[Variant]) -> tuple[Variant, ...]:
    pooled: dict[tuple[str, int], Variant] = {}
    for variant in variants:
        key = (variant.module, variant.digest)
        if known := pooled.get(key):
            told = _better_told(known, variant)
            count, seed = known.count + variant.count, min(known.seed, variant.seed)
            variant = told.replace(count=count, seed=seed)
        pooled[key] = variant
    return tuple(sorted(pooled.values(), key=lambda variant: (-variant.count, variant.seed)))


def _better_told(earlier: Variant, later: Variant) -> Variant:
    """A later comparison is with a better founded winner of the vote."""
    if earlier.finding and later.finding and earlier.against == later.against:
        return earlier if (earlier.finding.seed or 0) <= (later.finding.seed or 0) else later
    return later if later.finding else earlier


def _odd_ones(variants: tuple[Variant, ...], after: int = 0) -> list[Variant]:
    return [v for v in variants[after:] if v is not _usual_for(v, variants)]


def _usual_for(variant: Variant, variants: tuple[Variant, ...]) -> Variant:
    return next(other for other in variants if other.module == variant.module)


def _steps_if_odd(variant: Variant) -> int:
    call = variant.finding.call if variant.finding else None
    return variant.count * (variant.steps if call is None else min(call + 1, variant.steps))


def _finding(variant: Variant, variants: tuple[Variant, ...]) -> Finding:
    finding = variant.finding or Finding(
        kind="wrong-result",
        message=_DIFFERS,
        signature=signature("wrong-result", "other trials"),
        seed=variant.seed,
        details={"against": "trials"},
    )
    if variant.against != _usual_for(variant, variants).digest:  # its figures would mislead
        details = Details(against="trials")
        if chaos := finding.details.get("chaos"):
            details["chaos"] = chaos
        finding = finding.replace(message=_DIFFERS, details=details)
    return finding.replace(count=variant.count)


def _merged(findings: list[Finding]) -> tuple[Finding, ...]:
    """Of each fault, the sighting with the lowest seed is kept, unless it has less to tell."""
    return tuple(merge(sorted(findings, key=_rank))[:_MOST_FINDINGS])


def _rank(finding: Finding) -> tuple[bool, int]:
    return finding.kind == "wrong-result" and "output" not in finding.details, finding.seed or 0
