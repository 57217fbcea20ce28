"""Turns a text into the ids that T3 reads, for Chatterbox Turbo and for Chatterbox Multilingual."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ...checkpoints.config import Config
from ...checkpoints.tokenizer import without_control_tokens
from ...core.errors import InputError
from ...core.messages import Message
from ...text import kanji
from ...text.guessing import guess_language
from ...text.languages import CODES
from ...text.model_tags import MULTILINGUAL_TAGS
from ..s3.byte_pairs import MAX_ID, BytePairs, TagMatcher, read_ids
from . import cangjie

GRAPHEMES_FILE = "grapheme_mtl_merged_expanded_v1.json"
MAX_TURBO_IDS = 1024  # the official code drops the rest without a word
MAX_MULTILINGUAL_IDS = 2050  # the rows of T3's table of text positions

# The makers' clean-up. Each rule is applied to the result of the one before.
PLAIN_MARKS = (("—", "-"), ("–", "-"), (" ,", ","), ("“", '"'), ("”", '"'), ("‘", "'"), ("’", "'"))
TURBO_RULES = (("…", ", "), (":", ","), *PLAIN_MARKS)
MULTILINGUAL_RULES = (("...", ", "), ("…", ", "), (":", ","), (" - ", ", "), (";", ", "), *PLAIN_MARKS)
TURBO_ENDINGS = ".!?-,"
MULTILINGUAL_ENDINGS = TURBO_ENDINGS + "、，。？！"

CONTROL_TOKEN = re.compile(r"<\|.*\|>")
KANA = re.compile("[\u3041-\u30ff]")


class TurboText:
    def __init__(self, folder: Path) -> None:
        self._byte_pairs = BytePairs(folder)
        added = read_ids(folder / "added_tokens.json")
        tags = {token: added[token] for token in added if not CONTROL_TOKEN.fullmatch(token)}
        self._tags = TagMatcher(tags)
        self.tags = tuple(tags)

    def ids(self, text: str, language: str | None = None) -> list[int]:
        """Turbo speaks only English, so `language` changes nothing."""
        ids = self._tags.encode(cleaned(text, TURBO_RULES, TURBO_ENDINGS), self._byte_pairs.encode)
        return _within(MAX_TURBO_IDS, ids)


class MultilingualText:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        config = Config.read(folder / GRAPHEMES_FILE)
        self._graphemes = without_control_tokens(config)
        vocabulary = self._graphemes.get_vocab()
        # Like the library, we let the vocabulary's id count where an added token is there too.
        listed = {token.text("content"): token.integer("id") for token in config.sections("added_tokens")}
        self._added = {token: vocabulary.get(token, number) for token, number in listed.items()}
        for token in ("[START]", "[STOP]", "[SPACE]"):
            if token not in self._added:
                raise config.refuse(f"the token {token} is missing")
        if config.section("model").text("unk_token") not in vocabulary:
            raise config.refuse("it has no token for unknown characters")
        all_ids = [*vocabulary.values(), *self._added.values()]
        if not 0 <= min(all_ids) <= max(all_ids) < MAX_ID:
            raise config.refuse("a token has no valid id")
        self.tags = tuple(tag for tag in MULTILINGUAL_TAGS if tag in self._added)
        self._tags = TagMatcher({" ": self._added["[SPACE]"], **{tag: self._added[tag] for tag in self.tags}})

    def ids(self, text: str, language: str | None) -> list[int]:
        """`language` is a name such as French. One that has no token in the vocabulary is left unnamed."""
        code = _language_code(text, language)
        text = unicodedata.normalize("NFKD", cleaned(text, MULTILINGUAL_RULES, MULTILINGUAL_ENDINGS).lower())
        if code == "ja":
            text = kanji.in_hiragana(text)
        body = self._tags.encode(text, self._in_cangjie if code == "zh" else self._plain)
        language_ids = [self._added[f"[{code}]"]] if f"[{code}]" in self._added else []
        return _within(MAX_MULTILINGUAL_IDS, [self._added["[START]"], *language_ids, *body, self._added["[STOP]"]])

    @functools.cached_property
    def _cangjie_codes(self) -> dict[str, str]:
        return cangjie.read_codes(self._folder / cangjie.FILE_NAME)

    def _plain(self, text: str) -> list[int]:
        return self._graphemes.encode(text, add_special_tokens=False).ids

    def _in_cangjie(self, text: str) -> list[int]:
        ids = []
        start = 0  # of the characters without a code that are not yet encoded
        for index, character in enumerate(text):
            if character in self._cangjie_codes:
                ids += self._plain(text[start:index])
                start = index + 1
                for key in self._cangjie_codes[character] + ".":
                    token = f"[cj_{key}]"
                    ids += [self._added[token]] if token in self._added else self._plain(token)
        return ids + self._plain(text[start:])


def cleaned(text: str, rules: Sequence[tuple[str, str]], endings: str) -> str:
    """The text with the punctuation that the model was trained on."""
    if not text.strip():
        raise InputError(Message("{text} is empty. Write something to speak."))
    if text[0].islower():
        text = text[0].upper() + text[1:]
    text = " ".join(text.split())
    for old, new in rules:
        text = text.replace(old, new)
    text = text.rstrip(" ")
    return text if text[-1] in endings else f"{text}."


def _language_code(text: str, language: str | None) -> str | None:
    """Japanese and Chinese are recognised where no language is named, because their characters would be lost."""
    if language is not None:
        return CODES.get(language)
    if KANA.search(text):
        return "ja"
    return "zh" if guess_language(text) == "zh" else None


def _within(limit: int, ids: list[int]) -> list[int]:
    if len(ids) > limit:
        template = "{text} makes {count} tokens, and one take of Chatterbox holds {limit}. Split it into shorter parts."
        raise InputError(Message(template, count=len(ids), limit=limit))
    return ids
