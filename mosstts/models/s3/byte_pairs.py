"""Byte-level BPE from vocab.json and merges.txt, for models that have no tokenizer.json."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...checkpoints.config import FETCH_AGAIN, Config, read_settings_file
from ...checkpoints.tokenizer import without_control_tokens
from ...core.errors import CheckpointError

MAX_ID = 10_000_000  # the largest vocabulary here has 152,000 entries
MERGES_HEADER = "#version"  # any other line that starts with # is a merge
# GPT-2 spells a printable byte as itself, and the 68 others as the characters from 256 on.
BYTE_TOKENS = tuple(map(chr, (*range(33, 127), *range(161, 173), *range(174, 256 + 68))))


class BytePairs:
    """Encodes plain text. It knows no added token, so text that spells one stays text.

    Text is cut into words as GPT-2 cuts it, or else by `word_pattern`.
    """

    def __init__(self, folder: Path, word_pattern: str | None = None, nfc: bool = False) -> None:
        vocabulary = read_ids(folder / "vocab.json")
        _require_every_byte(vocabulary, folder / "vocab.json")
        merges = _read_merges(folder / "merges.txt", vocabulary)
        description = {
            "version": "1.0",
            "normalizer": {"type": "NFC"} if nfc else None,
            "pre_tokenizer": _pre_tokenizer(word_pattern),
            "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
        }
        self._tokenizer = without_control_tokens(Config(description, folder / "vocab.json"))
        self.size = max(vocabulary.values()) + 1

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids


class TagMatcher:
    """Gives each tag in a text its one id. Tags are matched exactly, the longest first."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self._ids = ids
        spellings = sorted(ids, key=len, reverse=True)
        self._pattern = re.compile(f"({'|'.join(map(re.escape, spellings)) or '(?!)'})")

    def encode(self, text: str, encode_plain: Callable[[str], list[int]]) -> list[int]:
        ids = []
        # The pattern's group makes every second piece a tag.
        for index, piece in enumerate(self._pattern.split(text)):
            ids += [self._ids[piece]] if index % 2 else encode_plain(piece)
        return ids


def read_ids(path: Path) -> dict[str, int]:
    """Read a JSON object that gives each token's id."""
    config = Config.read(path)
    for token, number in config.values.items():
        if not token or type(number) is not int or not 0 <= number < MAX_ID:
            raise config.refuse(f"the token {token[:40]!a} has no valid id")
    return config.values


def _require_every_byte(vocabulary: Mapping[str, int], path: Path) -> None:
    """The library would silently leave a byte out of the text if it had no token."""
    if not vocabulary.keys() >= set(BYTE_TOKENS):
        raise CheckpointError(f"{path} lacks the tokens of some bytes. {FETCH_AGAIN}")


def _read_merges(path: Path, vocabulary: Mapping[str, int]) -> list[str]:
    merges = []
    for number, line in enumerate(read_settings_file(path).decode("utf-8-sig", "replace").splitlines(), 1):
        pair = line.split()
        if not pair or (number == 1 and line.startswith(MERGES_HEADER)):
            continue
        if len(pair) != 2 or pair[0] not in vocabulary or pair[1] not in vocabulary or "".join(pair) not in vocabulary:
            raise CheckpointError(f"Line {number} of {path} is not a merge of two tokens of vocab.json. {FETCH_AGAIN}")
        merges.append(" ".join(pair))
    if not merges:
        raise CheckpointError(f"{path} has no merges. {FETCH_AGAIN}")
    return merges


def _pre_tokenizer(word_pattern: str | None) -> dict[str, Any]:
    to_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": not word_pattern}
    if not word_pattern:
        return to_bytes
    to_words = {"type": "Split", "pattern": {"Regex": word_pattern}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [to_words, to_bytes]}
