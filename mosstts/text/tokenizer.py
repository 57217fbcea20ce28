"""Text to token ids. No spelling of a control token ever gives that token."""

import json
from pathlib import Path
from typing import Any, Protocol

from ..checkpoints.config import Config


class Tokenizer(Protocol):
    def encode(self, text: str) -> list[int]: ...


class BytePairTokenizer:
    def __init__(self, path: Path) -> None:
        import tokenizers

        config = Config.read(path)
        try:
            # Some control tokens are not marked special, so only removing them all keeps text from matching them.
            plain = {**config.values, "added_tokens": [], "padding": None, "truncation": None}
            tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(plain))
            self._tokenizer = (
                tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            )  # since tokenizers 1.0
        except Exception as error:  # the library raises nothing narrower
            raise config.refuse(str(error)) from None

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids
