"""Sets of seeds, as sorted half-open ranges that neither overlap nor touch."""

from collections.abc import Iterable

Seeds = tuple[tuple[int, int], ...]


class Overlap(ValueError):
    """A seed would be counted twice."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.seed = seed


def join(*sets: Iterable[tuple[int, int]]) -> Seeds:
    """Raises `Overlap` if two of the ranges share a seed."""
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(pair for pairs in sets for pair in pairs if pair[0] < pair[1]):
        if joined and start < joined[-1][1]:
            raise Overlap(start)
        if joined and start == joined[-1][1]:
            start = joined.pop()[0]
        joined.append((start, stop))
    return tuple(joined)


def count(seeds: Seeds) -> int:
    return sum(stop - start for start, stop in seeds)


def missing(wanted: range, done: Seeds) -> list[range]:
    """The parts of `wanted` that are not in `done`, in order."""
    gaps, position = [], wanted.start
    for start, stop in (*done, (wanted.stop, wanted.stop)):
        gaps.append(range(position, min(start, wanted.stop)))
        position = max(position, stop)
    return [gap for gap in gaps if gap]


def shard(seeds: range, index: int, shards: int) -> range:
    """The `index`th of `shards` nearly equal parts, counting from 1."""
    return seeds[len(seeds) * (index - 1) // shards : len(seeds) * index // shards]
