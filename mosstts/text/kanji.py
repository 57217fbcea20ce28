"""Chatterbox Multilingual has no kanji in its vocabulary, so it needs their readings in hiragana.

The makers get those from pykakasi. That package is under the GPL, so we use it only where it is installed already.
"""

import functools
import importlib
import re
import unicodedata
from typing import Any

KANJI = re.compile("[\u4e00-\u9fff]")
# As particles these are read wa and e. The makers put a space before a word that starts with one.
PARTICLES = ("は", "へ")


def can_read_kanji() -> bool:
    return _converter() is not None


def in_hiragana(text: str) -> str:
    """The text with the reading of every word that has a kanji, in NFKD. Without pykakasi it stays as it is."""
    if not KANJI.search(text) or not can_read_kanji():
        return text
    words = []
    for word in _converter().convert(text):
        if not KANJI.search(word["orig"]):
            words.append(word["orig"])
        else:
            words.append(f" {word['hira']}" if word["hira"].startswith(PARTICLES) else word["hira"])
    return unicodedata.normalize("NFKD", "".join(words))


@functools.cache
def _converter() -> Any:
    try:
        return importlib.import_module("pykakasi").kakasi()
    except ImportError:
        return None
