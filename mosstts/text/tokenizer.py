"""Text to token ids. No spelling of a control token ever gives that token."""

import json
from pathlib import Path
from typing import Protocol

from ..checkpoints.config import Config


class Tokenizer(Protocol):
    def encode(self, text: str) -> list[int]: ...


class BytePairTokenizer:
    def __init__(self, path: Path) -> None:
        import tokenizers

        config = Config.read(path)
        try:
            # Some control tokens are not marked special, so only removing them all keeps text from matching them.
            self._tokenizer = tokenizers.Tokenizer.from_str(json.dumps({**config.values, "added_tokens": []}))
        except Exception as error:  # the library raises nothing narrower
            raise config.refuse(str(error)) from None

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids
