"""Text to token ids. No spelling of a control token ever gives that token."""

import json
import re
from pathlib import Path
from typing import Any, Protocol

from ..core.errors import CheckpointError
from .config import FETCH_AGAIN, Config

# In a serialised SentencePiece model: a piece's spelling and score, before the type "user defined".
USER_DEFINED_PIECE = re.compile(rb"(\n.<[!-~]+>\x15.{4}\x18)\x04", re.DOTALL)
AS_CONTROL_PIECE = b"\\g<1>\x03"


class Tokenizer(Protocol):
    def encode(self, text: str) -> list[int]: ...


class BytePairTokenizer:
    def __init__(self, path: Path) -> None:
        import tokenizers

        config = Config.read(path)
        try:
            # Some control tokens are not marked special, so only removing them all keeps text from matching them.
            plain: dict[str, Any] = {**config.values, "added_tokens": [], "padding": None, "truncation": None}
            tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(plain))
            # Since tokenizers 1.0 only the compiled form encodes.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # the library raises nothing narrower
            raise config.refuse(str(error)) from None
        self._controls = Config(
            {token["content"]: token["id"] for token in config.values.get("added_tokens", [])}, path
        )

    def control_id(self, spelling: str) -> int:
        return self._controls.integer(spelling)

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids)


class SentencePieceTokenizer:
    def __init__(self, path: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        try:
            model = path.read_bytes()
            self._with_markers = SentencePieceProcessor(model_proto=model)
            # Text matches a user-defined piece such as <|im_end|>, but never a control piece.
            self._plain = SentencePieceProcessor(model_proto=USER_DEFINED_PIECE.sub(AS_CONTROL_PIECE, model))
            self.encode("a")  # an empty file fails only now
        except FileNotFoundError:
            raise CheckpointError.missing(path) from None
        except (OSError, RuntimeError, ValueError):
            raise CheckpointError(f"{path} is not a whole SentencePiece model. {FETCH_AGAIN}") from None

    def encode(self, text: str) -> list[int]:
        return self._plain.encode(text)

    def encode_with_markers(self, text: str) -> list[int]:
        """For the prompt's template alone."""
        return self._with_markers.encode(text)
