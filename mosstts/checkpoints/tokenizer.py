"""Turns text into token ids. Text that spells a control token stays text, and never gives that token."""

import json
import re
from pathlib import Path
from typing import Any, Protocol

from ..core.errors import CheckpointError
from .config import FETCH_AGAIN, Config, read_settings_file

# A SentencePiece model is a protocol buffer. This matches a piece such as <|im_end|> in it: its spelling, its score
# and its type, where 4 means "user defined". The replacement changes the type to 3, "control".
USER_DEFINED_PIECE = re.compile(rb"(\n.<[!-~]+>\x15.{4}\x18)\x04", re.DOTALL)
AS_CONTROL_PIECE = b"\\g<1>\x03"


class Tokenizer(Protocol):
    def encode(self, text: str) -> list[int]: ...


class BytePairTokenizer:
    """The tokenizer in a tokenizer.json."""

    def __init__(self, path: Path) -> None:
        config = Config.read(path)
        self._tokenizer = without_control_tokens(config)
        self._control_ids = _control_ids(config)

    def control_id(self, spelling: str) -> int:
        return self._control_ids.integer(spelling)

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids)


def without_control_tokens(config: Config) -> Any:
    """Build the library's tokenizer with no added tokens. Some control tokens are not marked special, so all go."""
    import tokenizers

    plain: dict[str, Any] = {**config.values, "added_tokens": [], "padding": None, "truncation": None}
    try:
        tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(plain))
        if hasattr(tokenizer, "compile"):  # since tokenizers 1.0 only the compiled form encodes
            return tokenizer.compile()
        return tokenizer
    except Exception as error:  # the library raises nothing narrower
        raise config.refuse(str(error)) from None


def _control_ids(config: Config) -> Config:
    """Return the id of each added token by its spelling."""
    ids = {}
    if "added_tokens" in config:
        for token in config.sections("added_tokens"):
            ids[token.text("content")] = token.integer("id")
    return Config(ids, config.path)


class SentencePieceTokenizer:
    """The tokenizer in a tokenizer.model."""

    def __init__(self, path: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        model = read_settings_file(path)
        try:
            self._with_markers = SentencePieceProcessor(model_proto=model)
            # SentencePiece matches user-defined pieces in text, but never control pieces.
            self._plain = SentencePieceProcessor(model_proto=USER_DEFINED_PIECE.sub(AS_CONTROL_PIECE, model))
            self.encode("a")  # an empty file fails only when it is used
        except (OSError, RuntimeError, ValueError):
            raise CheckpointError(f"{path} is not a whole SentencePiece model. {FETCH_AGAIN}") from None

    def encode(self, text: str) -> list[int]:
        return self._plain.encode(text)

    def encode_with_markers(self, text: str) -> list[int]:
        """Encode text in which <|im_end|> and its like are tokens. This is for the prompt's template alone."""
        return self._with_markers.encode(text)
