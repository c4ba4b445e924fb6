"""Cuts a list down to the items that a failure needs."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def reductions(
    items: Sequence[Item], still_fails: Callable[[list[Item]], bool]
) -> Iterator[list[Item]]:
    """Yields ever shorter lists that fail, each as soon as it is found. `items` is known to.

    No single item can be taken from the last. `still_fails` must say no for what it cannot test,
    and may miss a flaky failure: either only leaves the result longer.
    """
    kept = list(range(len(items)))
    refused: set[tuple[int, ...]] = set()
    size = len(kept)
    while kept:
        before = len(kept)
        for start in reversed(range(0, len(kept), size)):  # later items depend on earlier ones
            rest = (*kept[:start], *kept[start + size :])
            if rest in refused:
                continue
            if still_fails(candidate := [items[index] for index in rest]):
                kept = list(rest)
                yield candidate
            else:
                refused.add(rest)
        if size == 1 and len(kept) == before:
            return
        size = max(1, min(size + 1, len(kept)) // 2)
