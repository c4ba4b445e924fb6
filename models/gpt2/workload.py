"""The `gpt2-tiny` and `gpt2` workloads: a completion, the steps, and a completion again."""

from dataclasses import replace
from pathlib import Path

import msgspec

from ireeharness.errors import UsageError
from ireeharness.export.recipe import Recipe
from ireeharness.reference.xla import JaxReference
from ireeharness.workload.spec import BuiltinOptions, Call, Results, Workload

from .. import settings
from ..settings import Size
from . import batches, checkpoint, hub
from .checkpoint import Checkpoint
from .config import Config
from .tokenizer import Tokenizer

SENTENCE = "The lighthouse has two cats. One is Pepper, the other is Quill."

_MAX_CHARACTERS = 1 << 20  # tokenizing this much takes about a second
_MAX_NEW_TOKENS = 32  # a call each, and enough to see what the model has learnt
_BRIEF_STEPS = 3
_SIZES = {
    "steps": settings.steps(5),
    "batch": Size(1, 256),
    "sequence_length": Size(64, 1024, least=2),
}
_TINY_SIZES = _SIZES | {"layers": Size(2, 48), "width": Size(32, 2048), "heads": Size(2, 64)}

_TINY_LEARNING_RATE = 0.05
_TINY_MOST_STEPS = 200
# Greedy decoding gives the sentence back once each of its 62 tokens has over half the probability,
# which a mean loss below ln(2) / 62 guarantees.
_LEARNT = 0.011

# Without these IREE neither vectorizes its sums nor packs its matmuls, which doubles the step.
_CPU_FLAGS = ("--iree-llvmcpu-reassociate-fp-reductions", "--iree-opt-data-tiling")
# IREE takes a sum of squares for a contraction, and works it out one element at a time. With this,
# LLVM joins those into vectors again.
_LATER_CPU_FLAGS = ("--iree-llvmcpu-slp-vectorization",)


def tiny(options: BuiltinOptions) -> Workload:
    if options.model is not None:
        return pretrained(options)
    size = settings.sizes("gpt2-tiny", options, _TINY_SIZES)
    if size["width"] % size["heads"]:
        raise UsageError(f"heads ({size['heads']}) must divide width ({size['width']})")
    config = Config(
        vocab_size=256,
        n_positions=size["sequence_length"],
        n_embd=size["width"],
        n_layer=size["layers"],
        n_head=size["heads"],
    )
    text, rate = _text(options), settings.learning_rate(options, _TINY_LEARNING_RATE)
    open_ended = not (_has_steps(options) or options.brief)
    if open_ended:
        size["steps"] = _TINY_MOST_STEPS
    origin = checkpoint.untrained(config, options.seed)
    return _workload("gpt2-tiny", origin, text, rate, size, options, open_ended)


def pretrained(options: BuiltinOptions) -> Workload:
    size = settings.sizes("gpt2", options, _SIZES)
    text, rate = _text(options), settings.learning_rate(options, 3e-4)
    origin = checkpoint.read(hub.locate(options.model))
    if size["sequence_length"] > (most := origin.config.n_positions):
        raise UsageError(
            f"The model has {most} positions, fewer than the {size['sequence_length']} asked for",
            f"Pass --sequence-length {most}.",
        )
    workload = _workload("gpt2", origin, text, rate, size, options, open_ended=False)
    flags = _CPU_FLAGS + _LATER_CPU_FLAGS
    return replace(workload, cpu_flags=flags, later_cpu_flags=_LATER_CPU_FLAGS, keep_heap=True)


def _workload(
    name: str,
    origin: Checkpoint,
    text: str,
    rate: tuple[str, Path],
    size: dict[str, int],
    options: BuiltinOptions,
    open_ended: bool,
) -> Workload:
    shape = size["batch"], size["sequence_length"]
    tokenizer = Tokenizer(origin.folder)
    tokens = tokenizer.encode(text)
    step = Call("finetune", batches.training(tokens, *shape), role="step", result_names=("loss",))
    if max(tokens) >= origin.config.vocab_size:
        raise UsageError(
            f"The tokenizer gives token {max(tokens)}, beyond the model's vocabulary",
            "Use the tokenizer that belongs with these weights.",
        )
    first_row = tokens[: shape[1] + 1]
    prompt = first_row[: len(first_row) // 2]
    names = ("token", "logits")
    new_tokens = min(len(first_row) - len(prompt), _MAX_NEW_TOKENS)
    completion = [Call("encode", batches.prompt(prompt, *shape), result_names=names)]
    completion += [Call("decode", result_names=names)] * (new_tokens - 1)
    if options.brief:
        completion = []
    steps = _BRIEF_STEPS if options.brief and not _has_steps(options) else size["steps"]
    calls = [*completion, *[step] * steps, *completion]

    recipe = _recipe(name, origin, *shape)
    exported = recipe.export()
    parameters = (("model", origin.weights), rate)
    state = exported.read_state()

    def narrate(index: int, results: Results) -> str | None:
        label = {len(completion) - 1: "before", len(calls) - 1: "after"}.get(index)
        span = range(index + 1 - len(completion), index + 1)
        if not (label and completion and all(call in results for call in span)):
            return None
        new = [int(results[call][0].array[0]) for call in span]
        return f"{label}: {tokenizer.decode(prompt)!r} -> {tokenizer.decode(new)!r}"

    def save(results: Results, path: Path) -> None:
        values = dict(zip(state.result_names, results[len(calls)], strict=True))
        weights = {name: values[f"weights.{name}"].array for name in origin.config.shapes()}
        checkpoint.save(origin, weights, path)

    return Workload(
        name,
        exported.program,
        (*calls, state) if options.read_state else tuple(calls),
        parameters=parameters,
        stop_below=_LEARNT if open_ended else None,
        narrate=narrate,
        reference=JaxReference(recipe.evaluate),
        save=save,
    )


def _recipe(name: str, origin: Checkpoint, batch: int, length: int) -> Recipe:
    config = msgspec.to_builtins(origin.config)
    return Recipe(
        name,
        f"{__package__}.program:build",
        {"config": config, "prefix": origin.prefix, "batch": batch, "length": length},
        [Path(__file__).with_name(f"{part}.py") for part in ("config", "model", "program", "sums")],
    )


def _has_steps(options: BuiltinOptions) -> bool:
    return options.steps is not None or "steps" in options.params


def _text(options: BuiltinOptions) -> str:
    text = SENTENCE if options.text is None else options.text
    if not text.strip():
        raise UsageError("The text is empty", "Give --text or --text-file something to learn.")
    if len(text) > _MAX_CHARACTERS:
        raise UsageError(
            f"The text has {len(text):,} characters, and the limit is {_MAX_CHARACTERS:,}",
            "Shorten it.",
        )
    try:
        text.encode()
    except UnicodeError as error:
        raise UsageError("The text is not valid UTF-8", "Convert it first.") from error
    return text
