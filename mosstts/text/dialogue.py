"""Dialogue scripts: speaker tags, and the clean-up that MOSS-TTSD's own app applies."""

import re
from collections.abc import Iterable, Mapping

TAG = re.compile(r"\[S(\d+)\]")
TYPED_TAG = re.compile(r"[\[［【]\s*[sSｓＳ]\s*(\d{1,3})\s*[\]］】]")

CLEAN_UP = (
    (re.compile('[【】《》（）『』「」“”‘’"～~_-]'), ""),
    (re.compile("哈{2,}"), "[笑]"),
    (re.compile(r"\bha(?:\s*ha)+\b", re.IGNORECASE), "[laugh]"),
    (re.compile(r"\.\.\.|[⸺―—…；：、]"), "，"),
    (re.compile("[;:]"), ","),
    (re.compile("([，。？！,.?!])[，。？！,.?!]+"), r"\1"),
)
FINAL_STOPS = {"，": "。", ",": "."}

Turn = tuple[str, str]  # the tag, which is empty before the first one, and the words


def tidy_tags(script: str, numbers_too: bool = False) -> str:
    """Write `[s1]`, `[ S 1 ]` and `【S1】` as `[S1]`, and with `numbers_too` also `[1]`."""
    script = re.sub(r"\[(\d{1,3})\]", r"[S\1]", script) if numbers_too else script
    return TYPED_TAG.sub(lambda tag: f"[S{int(tag[1])}]", script)


def speakers(script: str) -> set[int]:
    return {int(number[:9]) for number in TAG.findall(script)}


def numbered_turns(script: str) -> list[tuple[int, str]]:
    """Words before the first tag go to the first speaker."""
    opening, *rest = TAG.split(script)
    return [(1, opening), *((int(number), words) for number, words in zip(rest[::2], rest[1::2], strict=True))]


def has_words(script: str) -> bool:
    return any(character.isalnum() for character in TAG.sub("", script))


def normalize(script: str) -> str:
    tagged = re.sub(r"\[(\d+)\]", r"[S\1]", script).replace("\n", " ")
    return _join((tag, _clean(words)) for tag, words in _turns(tagged))


def after_transcripts(script: str, transcripts: Mapping[int, str]) -> str:
    """The script, following what each speaker says in the reference that the model will continue."""
    opening = ""
    for speaker, transcript in sorted(transcripts.items()):
        tag, words = f"[S{speaker}]", transcript.strip()
        opening += words if words.startswith(tag) else f"{tag} {words}"
    return _join(_turns(opening + script))


def _turns(script: str) -> list[Turn]:
    opening, *rest = TAG.split(script)
    tagged = [(f"[S{number}]", words.strip()) for number, words in zip(rest[::2], rest[1::2], strict=True)]
    return [("", opening.strip()), *tagged]


def _join(turns: Iterable[Turn]) -> str:
    pieces, speaking = [], ""
    for tag, words in turns:
        pieces.append(words if tag == speaking else tag + words)
        speaking = tag
    return "".join(pieces)


def _clean(words: str) -> str:
    for pattern, replacement in CLEAN_UP:
        words = pattern.sub(replacement, words)
    words = words.strip()
    if len(words) < 2:
        return words
    return words[:-1].replace("。", "，") + FINAL_STOPS.get(words[-1], words[-1])
