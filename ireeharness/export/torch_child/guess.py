"""Finds types for a model's arguments by trying candidates in eager PyTorch.

The layers suggest the candidates. A trial that gets through more of the model is nearer to right,
so each argument in turn takes the candidate that gets furthest.
"""

import inspect
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ireeharness.export.torch_child.layout import Layout, Slot
from ireeharness.export.torch_child.model import Model

SIZES = {"batch": 1, "sequence": 16, "depth": 16, "height": 224, "width": 224, "size": 8}
"""The dimensions that `--dim` can set, and their usual sizes."""

_SECONDS = 40.0
_MOST_LAYERS = 12
# A classifier that flattens its last feature map takes one size of image only.
_OTHER_SIZES = (32, 28, 64, 128, 96, 256, 299, 384, 512, 1024, 227, 112, 84, 48, *range(4, 41))
_INDICES = re.compile(r"(^|_)(ids?|idx|ind(ex|ices)|tok(en)?s?|labels?|pos(itions?)?|len(gths?)?)$")
_MASK = re.compile(r"mask|cond")
_FEATURES = ("in_features", "in1_features", "input_size", "embed_dim", "d_model")

Dimension = int | str


class Candidate(NamedTuple):
    dims: tuple[Dimension, ...]
    """A name is one of `SIZES`."""
    dtype: Any


class Guess(NamedTuple):
    layout: Layout
    sizes: dict[str, int]
    """The named dimensions that it has."""


class _Counter(TorchFunctionMode):  # type: ignore[misc]
    """Counts the operators that succeed."""

    count = 0

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        self.count += 1
        return result


class Search:
    def __init__(self, model: Model, layout: Layout, unknown: Sequence[int]) -> None:
        """`unknown` has the indices of the slots of `layout` that are to be found."""
        self._model, self._layout, self._unknown = model, layout, unknown
        self._names = layout.names(model.parameters)
        self._layers = model.modules()
        held = [t for t in model.tensors(of_file=False).values() if not nn.parameter.is_lazy(t)]
        self._known = [s for n, s in enumerate(layout.slots) if n not in unknown]
        self._known += [Slot.like(t) for t in held[:_MOST_LAYERS]]
        """The types of the other arguments, and of the first weights."""
        floats = (slot.dtype for slot in self._known if slot.dtype.is_floating_point)
        self._float = next(floats, torch.float32)
        self._until = time.monotonic() + _SECONDS
        self._tried: dict[tuple[Slot, ...], float] = {}
        self._furthest = -1.0
        self.failure: tuple[Layout, BaseException] | None = None
        """The trial that got furthest."""

    def run(self) -> Guess | None:
        given = dict(self._model.request.dims)
        usual = {**SIZES, **_configured(self._model.target), **given}
        options = [self._candidates(self._names[index]) for index in self._unknown]
        best = self._climb(options, usual)
        for sizes in (usual, *({**usual, **other, **given} for other in _other_sizes())):
            for choice in (best, *zip(*(each[:3] for each in options), strict=False)):
                if self._progress(choice, sizes) == float("inf"):
                    used = {d for candidate in choice for d in candidate.dims}
                    named = {name: size for name, size in sizes.items() if name in used}
                    return Guess(self._with(choice, sizes), named)
        return None

    def _climb(
        self, options: Sequence[Sequence[Candidate]], sizes: Mapping[str, int]
    ) -> tuple[Candidate, ...]:
        best = tuple(each[0] for each in options)
        while self._progress(best, sizes) < float("inf"):
            # Arguments that meet in one op, as a query and a key do, only get on together.
            moves = [
                tuple(candidate if candidate.dtype == old.dtype else old for old in best)
                for candidate in options[0]
            ]
            moves += [
                (*best[:index], candidate, *best[index + 1 :])
                for index, each in enumerate(options)
                for candidate in each
            ]
            start = best
            for move in moves:
                if self._progress(move, sizes) > self._progress(best, sizes):
                    best = move
                if self._progress(best, sizes) == float("inf"):
                    break
            if best == start:
                break
        return best

    def _with(self, choice: Sequence[Candidate], sizes: Mapping[str, int]) -> Layout:
        slots = self._layout.slots
        for index, (dims, dtype) in zip(self._unknown, choice, strict=True):
            slots[index] = Slot(tuple(sizes[d] if isinstance(d, str) else d for d in dims), dtype)
        return self._layout.holding(slots)

    def _progress(self, choice: Sequence[Candidate], sizes: Mapping[str, int]) -> float:
        """How many operators run before one fails. It is infinite if none does."""
        layout = self._with(choice, sizes)
        key = tuple(layout.slots)
        if key not in self._tried and time.monotonic() < self._until:
            counter, tensors = _Counter(), list(map(_harmless, layout.slots, self._names))
            try:
                with counter:
                    layout.call(self._model.target, tensors)
                self._tried[key] = float("inf")
            except Exception as error:
                self._tried[key] = counter.count
                if counter.count > self._furthest:
                    self._furthest, self.failure = counter.count, (layout, error)
        return self._tried.get(key, -1)

    def _candidates(self, name: str) -> list[Candidate]:
        """The likeliest come first."""
        suggested = list(dict.fromkeys(c for layer in self._layers for c in self._for(layer)))
        ranks: list[tuple[Dimension, ...]] = [
            ("size", "size"),
            ("batch", "sequence"),
            ("batch",),
            ("size",),
            (),
        ]
        ranks += [("batch", "size", "size"), ("batch", 3, "height", "width")]
        ranks += [("batch", 2, "sequence", "size"), ("sequence", "sequence")]
        for shape in (slot.shape for slot in self._known):
            ranks += [shape, *(each for n in shape for each in (("batch", n), (n, "size")))]
        tokens = any(c.dtype == torch.int64 for c in suggested)
        lead = [("batch", "sequence")] if tokens or self._layers else []
        floats, integers, flags = (
            [Candidate(dims, dtype) for dims in (*first, *ranks)]
            for dtype, first in ((self._float, []), (torch.int64, lead), (torch.bool, lead))
        )
        suggested = suggested[: _MOST_LAYERS * 2]
        if _MASK.search(name):
            masks = [*integers, *flags] if name == "attention_mask" else [*flags, *integers]
            order = [*masks, *floats, *suggested]
        elif _INDICES.search(name):
            order = [*integers, *suggested, *floats, *flags]
        else:
            order = [*suggested, *floats, *integers, *flags]
        return list(dict.fromkeys(order))

    def _for(self, layer: Any) -> Iterator[Candidate]:
        """The inputs that this layer takes."""
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            yield Candidate(("batch", "sequence"), torch.int64)
            return
        spatial = {1: ("sequence",), 2: ("height", "width"), 3: ("depth", "size", "size")}
        rank = re.search(r"([123])d$", type(layer).__name__)
        counts = [getattr(layer, n, None) for n in ("in_channels", "num_features", "num_channels")]
        channels = next((count for count in counts if isinstance(count, int)), None)
        if channels or rank:
            axes = spatial[int(rank[1]) if rank else 2]
            yield Candidate(("batch", channels or 3, *axes), self._float)
        widths = [getattr(layer, name, None) for name in _FEATURES]
        widths += [*(getattr(layer, "normalized_shape", None) or ())[-1:], channels]
        if width := next((width for width in widths if isinstance(width, int)), None):
            flat, sequences = ("batch", width), ("batch", "sequence", width)
            in_order = (flat, sequences) if self._takes_rows else (sequences, flat)
            yield from (Candidate(dims, self._float) for dims in in_order)

    @property
    def _takes_rows(self) -> bool:
        """Whether no layer mixes the positions of a sequence."""
        kinds = nn.RNNBase | nn.MultiheadAttention | nn.LayerNorm
        return not any(isinstance(layer, kinds) for layer in self._layers)


def wanted(parameters: Sequence[inspect.Parameter]) -> list[inspect.Parameter]:
    """The parameters that get a tensor when the user gives none."""
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    needed = [p for p in named if p.default is p.empty]
    if not needed:  # as in Hugging Face's models, where each has a default
        many = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        first = [p for p in named[:1] if p.default is None]
        needed = first or [inspect.Parameter("input", inspect.Parameter.POSITIONAL_ONLY)][:many]
    return needed + [p for p in named if p.name == "attention_mask" and p not in needed]


def _harmless(slot: Slot, name: str) -> Any:
    """Zero is an index of every table, and one is a length, a divisor and an open mask."""
    is_index = slot.dtype == torch.int64 and not re.search("mask|len", name)
    return slot.filled(None if slot.dtype.is_floating_point else int(not is_index))


def _configured(target: Any) -> dict[str, int]:
    """The size of image that timm's `pretrained_cfg` or Hugging Face's `config` states."""
    for config in (getattr(target, name, None) for name in ("pretrained_cfg", "config")):
        fields = config if isinstance(config, Mapping) else getattr(config, "__dict__", {})
        size = fields.get("input_size") or fields.get("image_size")
        pair = [size, size] if isinstance(size, int) else size
        if isinstance(pair, list | tuple) and len(pair) >= 2:
            return {"height": pair[-2], "width": pair[-1]}
    return {}


def _other_sizes() -> Iterator[dict[str, int]]:
    yield {"batch": 2}  # a batch norm that is training refuses one row
    for size in _OTHER_SIZES:
        yield {"height": size, "width": size, "sequence": size}
