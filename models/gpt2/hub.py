"""Finds the folder behind `--model`: the user's own, or one downloaded from Hugging Face."""

import re
from pathlib import Path

from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache
from ireeharness.host.python import call_in_child
from ireeharness.locations import with_home

from . import checkpoint

_OWNERS = {
    "distilgpt2": "distilbert",
    **dict.fromkeys(("gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl"), "openai-community"),
}
_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_CHOICES = "Give --model a GPT-2 model's name on Hugging Face, such as distilgpt2, or a folder."
# Long enough for a slow link's first reply, short enough to notice that there is no network.
_REPLY_SECONDS = 10


def locate(model: str | None) -> Path:
    """A name is downloaded once. After that it needs no network."""
    if model is not None:
        path = with_home(model)
        if model and path.is_dir():
            return path.absolute()
        if path.is_file():
            raise UsageError(f"{model} is a file", "Give --model the folder that holds it.")
        if not _NAME.fullmatch(model):
            raise UsageError(f"There is no folder {model!r}", _CHOICES)
    name = model or "gpt2"
    repository = f"{_OWNERS[name]}/{name}" if name in _OWNERS else name

    def build(folder: Path) -> None:
        call_in_child(f"{__name__}:download", repository=repository, folder=folder)

    return cache.fetch("models", cache.key(repository), f"Downloading {repository}", build)


def download(repository: str, folder: Path) -> None:
    """Links the model's files into `folder` from Hugging Face's own cache."""

    def fetch(name: str) -> bool:
        if (source := _file(repository, name)) is None:
            return False
        try:
            Path(folder, name).hardlink_to(source.resolve())
        except OSError:  # another disk
            Path(folder, name).symlink_to(source)
        return True

    if not fetch(checkpoint.CONFIG):
        raise UsageError(f"{repository} has no {checkpoint.CONFIG}", _CHOICES)
    checkpoint.read_config(folder, repository)  # before the large download
    if not (fetch("tokenizer.json") or (fetch("vocab.json") and fetch("merges.txt"))):
        raise UsageError(f"{repository} has no tokenizer", _CHOICES)
    if not fetch(checkpoint.WEIGHTS):
        raise UsageError(
            f"{repository} has no {checkpoint.WEIGHTS}",
            "Load it with Transformers, call save_pretrained, and give --model that folder.",
        )


def _file(repository: str, name: str) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        if isinstance(known := hub.try_to_load_from_cache(repository, name), str):
            return Path(known)
        # A download would retry for minutes where there is no network; this asks once.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, name), timeout=_REPLY_SECONDS)
        return Path(hub.hf_hub_download(repository, name))
    except Exception as error:  # the HTTP library, and so its errors, varies with the hub's version
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status == 404 and isinstance(error, errors.EntryNotFoundError):
            return None
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise UsageError(
                f"{repository} is not a folder, nor a model that Hugging Face lets you read",
                _CHOICES,
            ) from error
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise CannotTest(
            f"Cannot download {repository} from Hugging Face ({reason})",
            "Check the network, give --model a folder, or run gpt2-tiny, which needs no download.",
        ) from error
