"""The speaker tags of a dialogue, and the normaliser that MOSS-TTSD's official app applies."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .rules import Rules, apply_rules

TAG = re.compile(r"\[S(\d+)\]")
TYPED_TAG = re.compile(r"[\[［【]\s*[sSｓＳ]\s*(\d{1,3})\s*[\]］】]")
MAX_SPEAKER_DIGITS = 9  # `int` refuses a number of thousands of digits

OFFICIAL_RULES: Rules = (
    ('[【】《》（）『』「」“”‘’"～~_-]', ""),
    ("哈{2,}", "[笑]"),
    (r"(?i)\bha(?:\s*ha)+\b", "[laugh]"),
    (r"\.\.\.|[⸺―—…；：、]", "，"),
    ("[;:]", ","),
    ("([，。？！,.?!])[，。？！,.?!]+", r"\1"),
)
STOP_FOR_FINAL_COMMA = {"，": "。", ",": "."}


class TaggedWords(NamedTuple):
    tag: str  # empty for the words before the first tag
    words: str


def tidy_tags(script: str, numbers_too: bool = False) -> str:
    """Write `[s1]`, `[ S 1 ]` and `【S1】` as `[S1]`, and with `numbers_too` also `[1]`."""
    if numbers_too:
        script = re.sub(r"\[(\d{1,3})\]", r"[S\1]", script)
    return TYPED_TAG.sub(lambda tag: f"[S{int(tag[1])}]", script)


def speakers(script: str) -> set[int]:
    """The numbers in the script's tags."""
    return {int(number[:MAX_SPEAKER_DIGITS]) for number in TAG.findall(script)}


def numbered_turns(script: str) -> list[tuple[int, str]]:
    """Each turn's speaker and words. Words before the first tag go to speaker 1."""
    opening, *rest = TAG.split(script)
    turns = [(1, opening)]
    for number, words in zip(rest[::2], rest[1::2], strict=True):
        turns.append((int(number), words))
    return turns


def has_words(script: str) -> bool:
    """Whether the script holds a letter or a digit outside its tags."""
    return any(character.isalnum() for character in TAG.sub("", script))


def normalize(script: str) -> str:
    """The script exactly as the official app gives it to the model."""
    script = re.sub(r"\[(\d+)\]", r"[S\1]", script)
    script = script.replace("\n", " ")
    return _join(TaggedWords(tag, _normalize_words(words)) for tag, words in _split_at_tags(script))


def after_transcripts(script: str, transcripts: Mapping[int, str]) -> str:
    """Put each speaker's transcript before the script, since the model continues their recordings."""
    opening = ""
    for speaker, transcript in sorted(transcripts.items()):
        tag = f"[S{speaker}]"
        words = transcript.strip()
        if not words.startswith(tag):
            words = f"{tag} {words}"
        opening += words
    return _join(_split_at_tags(opening + script))


def _split_at_tags(script: str) -> list[TaggedWords]:
    opening, *rest = TAG.split(script)
    turns = [TaggedWords("", opening.strip())]
    for number, words in zip(rest[::2], rest[1::2], strict=True):
        turns.append(TaggedWords(f"[S{number}]", words.strip()))
    return turns


def _join(turns: Iterable[TaggedWords]) -> str:
    """Write the turns as one script, with a tag only where the speaker changes."""
    pieces = []
    current_tag = ""
    for tag, words in turns:
        if tag != current_tag:
            pieces.append(tag)
        pieces.append(words)
        current_tag = tag
    return "".join(pieces)


def _normalize_words(words: str) -> str:
    """Apply the official rules, and make the turn one sentence that does not end in a comma."""
    words = apply_rules(OFFICIAL_RULES, words).strip()
    if len(words) < 2:
        return words
    body = words[:-1].replace("。", "，")
    last = words[-1]
    return body + STOP_FOR_FINAL_COMMA.get(last, last)
