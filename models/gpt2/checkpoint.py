"""Reads and writes GPT-2 checkpoints in the layout of Hugging Face's Transformers."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy

from ireeharness.errors import UsageError
from ireeharness.host import atomic, cache
from ireeharness.reference import tensors
from ireeharness.workload import dtypes
from ireeharness.workload.values import Array

from .. import seeded
from . import tokenizer
from .config import Config

CONFIG = "config.json"
WEIGHTS = "model.safetensors"

_FLOATS = ("F32", "F16", "BF16", "F64")
_PREFIX = "transformer."


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    weights: Path
    """One safetensors file that holds every weight as f32."""
    prefix: str
    """What the file puts before each weight's name."""
    folder: Path | None
    """Where the config and the tokenizer are. `None` for a seeded model, whose tokens are bytes."""


def untrained(config: Config, seed: int) -> Checkpoint:
    return Checkpoint(config, seeded.weights(config.shapes(), config.n_embd, seed), "", None)


def read(folder: Path) -> Checkpoint:
    config = read_config(folder, str(folder))
    files = [folder / WEIGHTS]
    if not files[0].exists() and not (files := sorted(folder.glob("model-*.safetensors"))):
        raise UsageError(
            f"{folder} has no {WEIGHTS}", "Save the model with Transformers' save_pretrained."
        )
    found = {key: (file, s) for file in files for key, s in tensors.header(file).items()}
    prefix = _PREFIX if f"{_PREFIX}wte.weight" in found else ""
    used = {}
    for name, shape in config.shapes().items():
        if prefix + name not in found:
            raise UsageError(
                f"The weights in {folder} have no `{name}`",
                f"Check that they are GPT-2's, and belong with its {CONFIG}.",
            )
        file, stored = used[name] = found[prefix + name]
        if stored.shape != shape or stored.dtype not in _FLOATS:
            raise UsageError(
                f"`{name}` is {stored.dtype}{list(stored.shape)} in {file}, "
                f"and {CONFIG} calls for floats of shape {list(shape)}",
                "Use the config that was saved with these weights.",
            )
    if len(files) == 1 and all(stored.dtype == "F32" for _, stored in used.values()):
        return Checkpoint(config, files[0], prefix, folder)

    def convert(target: Path) -> None:
        weights = {
            name: tensors.read(file, s, dtypes.to_numpy(s.dtype.lower())).astype(np.float32)
            for name, (file, s) in used.items()
        }
        _write({name: weights[name].reshape(s) for name, s in config.shapes().items()}, target)

    key = cache.key(config, [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files])
    converted = cache.fetch("models", key, f"Converting {folder.name} to f32", convert)
    return Checkpoint(config, converted / WEIGHTS, "", folder)


def save(origin: Checkpoint, weights: Mapping[str, Array], path: Path) -> None:
    """Writes a folder that Transformers loads, or only the weights to a `.safetensors` path.

    A file named `model.safetensors` stands for its folder, but replaces nothing else in it.
    """
    one_file = path.suffix == ".safetensors"
    folder = path.parent if one_file else path
    try:
        with atomic.staging(folder) as staging:
            _describe(origin, staging)
            _write({_PREFIX + name: array for name, array in weights.items()}, staging)
            for file in sorted(staging.iterdir()):
                if file.name == WEIGHTS:
                    file.replace(path if one_file else folder / WEIGHTS)
                elif not one_file or (path.name == WEIGHTS and not (folder / file.name).exists()):
                    file.replace(folder / file.name)
    except (OSError, safetensors.SafetensorError) as error:
        raise UsageError(
            f"Cannot save the model to {path}: {getattr(error, 'strerror', None) or error}",
            "Give --save a folder or a .safetensors path that you can write to.",
        ) from error


def _describe(origin: Checkpoint, folder: Path) -> None:
    if origin.folder:
        config = msgspec.json.decode(_text(origin.folder / CONFIG))
        config |= {key: "float32" for key in ("dtype", "torch_dtype") if key in config}
        for name in tokenizer.FILES:
            if (origin.folder / name).is_file():
                shutil.copyfile(origin.folder / name, folder / name)
    else:
        config = msgspec.to_builtins(origin.config) | {"bos_token_id": None, "eos_token_id": None}
        tokenizer.write_byte_level(folder)
    config |= {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}
    (folder / CONFIG).write_bytes(msgspec.json.format(msgspec.json.encode(config)))


def _write(weights: dict[str, Array], folder: Path) -> None:
    (folder / WEIGHTS).touch()
    mode = (folder / WEIGHTS).stat().st_mode  # safetensors would make it private
    safetensors.numpy.save_file(weights, folder / WEIGHTS, metadata={"format": "pt"})
    (folder / WEIGHTS).chmod(mode)


def read_config(folder: Path, model: str) -> Config:
    try:
        return msgspec.json.decode(_text(folder / CONFIG), type=Config)
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise UsageError(
            f"Cannot use the {CONFIG} of {model}: {getattr(error, 'strerror', None) or error}",
            "--model needs a GPT-2 model, as Transformers' save_pretrained writes it.",
        ) from error


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")
