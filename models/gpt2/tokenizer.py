"""Text to tokens and back: bytes for a seeded model, a checkpoint's own tokenizer otherwise."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ireeharness.errors import UsageError
from ireeharness.host import cache

FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt")


class Tokenizer:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def encode(self, text: str) -> list[int]:
        if self._folder is None:
            return list(text.encode())

        def build(folder: Path) -> None:
            tokens = self._loaded.encode(text, add_special_tokens=False).ids
            (folder / "tokens.json").write_text(json.dumps(tokens))

        # Cached because loading GPT-2's tokenizer takes longer than all the rest of a warm start.
        key = cache.key(text, [f for name in FILES if (f := self._folder / name).is_file()])
        folder = cache.fetch("tokens", key, "Tokenizing the text", build)
        return list(json.loads((folder / "tokens.json").read_text()))

    def decode(self, tokens: Sequence[int]) -> str:
        """Never fails: the tokens may come from a faulty run."""
        if self._folder is None:
            return bytes(t if 0 <= t < 256 else 0xFF for t in tokens).decode(errors="replace")
        return str(self._loaded.decode([t for t in tokens if t >= 0], skip_special_tokens=False))

    @cached_property
    def _loaded(self) -> Any:
        import tokenizers

        assert self._folder
        whole, _, vocabulary, merges = (self._folder / name for name in FILES)
        if not whole.is_file() and not (vocabulary.is_file() and merges.is_file()):
            raise UsageError(
                f"{self._folder} has no tokenizer",
                "Add tokenizer.json, or vocab.json and merges.txt, with save_pretrained.",
            )
        try:
            if not whole.is_file():
                return tokenizers.ByteLevelBPETokenizer(str(vocabulary), str(merges))
            loaded = tokenizers.Tokenizer.from_str(whole.read_text(encoding="utf-8-sig"))
        except Exception as error:  # the library raises nothing more specific
            raise UsageError(
                f"Cannot read the tokenizer in {self._folder}: {error}", "Save it again."
            ) from error
        loaded.no_padding()
        loaded.no_truncation()
        return loaded


def write_byte_level(folder: Path) -> None:
    """Writes the files of a tokenizer whose tokens are the bytes of UTF-8."""
    import tokenizers

    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.decoder = tokenizers.decoders.ByteFallback()
    (folder / FILES[0]).write_text(tokenizer.to_str(), encoding="utf-8")
    (folder / FILES[1]).write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
