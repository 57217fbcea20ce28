"""Says what Chatterbox or CosyVoice3 would lose or misread of a text. None of the model's files are needed."""

import re
import unicodedata
from collections.abc import Callable

from ..core.messages import Message
from ..text import kanji
from ..text.guessing import HAN
from ..text.language_signs import tell_language
from .model_info import ModelInfo

HIRAGANA = re.compile("[\u3041-\u3096]")
# Scripts, as the first word of their letters' Unicode names.
TURBO_SCRIPTS = ("LATIN", "MODIFIER")
MULTILINGUAL_SCRIPTS = (
    *TURBO_SCRIPTS,
    *("GREEK", "CYRILLIC", "HEBREW", "ARABIC", "DEVANAGARI", "HANGUL", "HIRAGANA", "KATAKANA", "BOPOMOFO"),
    *("IDEOGRAPHIC", "CJK"),  # whether Chinese characters are read depends on the language
)
MAX_LISTED_LETTERS = 10


def text_warnings(model: ModelInfo, text: str, language: str | None) -> list[str]:
    """`language` is the name of the one that the text is read in, if any."""
    check = _BY_FAMILY.get(model.family)
    return check(model.label, text, language) if check else []


def _turbo(model: str, text: str, language: str | None) -> list[str]:
    advice = "Choose Chatterbox Multilingual."
    if letters := _letters_outside(TURBO_SCRIPTS, text):
        advice = "Choose a model that has its language." if _letters_outside(MULTILINGUAL_SCRIPTS, text) else advice
        return [f"{model} speaks only English, and the text has {letters}. {advice}"]
    name, is_sure = tell_language(text)
    if language is None and is_sure and name != "English":
        return [f"{model} speaks only English, and the text seems to be {name}. {advice}"]
    return []


def _multilingual(model: str, text: str, language: str | None) -> list[str]:
    warnings: list[str] = []
    if language == "Japanese" and kanji.KANJI.search(text) and not kanji.can_read_kanji():
        warnings.append(
            f"{model} cannot read kanji, so they are left out. Write them in kana, or install their readings "
            "with `python -m pip install pykakasi` and restart. That package is under the GPL."
        )
    if language not in ("Japanese", "Chinese") and HAN.search(text):
        template = "{model} leaves out Chinese characters unless {language} is Chinese or Japanese."
        warnings.append(Message(template, model=model))
    if letters := _letters_outside(MULTILINGUAL_SCRIPTS, text):
        warnings.append(f"{model} does not know the script of {letters}, so such letters are left out.")
    return warnings


def _cosyvoice(model: str, text: str, language: str | None) -> list[str]:
    if HIRAGANA.search(text) or (language == "Japanese" and HAN.search(text)):
        return [f"{model} may misread this Japanese. Its makers ask for katakana, with spaces between the words."]
    return []


_BY_FAMILY: dict[str, Callable[[str, str, str | None], list[str]]] = {
    "chatterbox_turbo": _turbo,
    "chatterbox": _multilingual,
    "cosyvoice": _cosyvoice,
}


def _letters_outside(scripts: tuple[str, ...], text: str) -> str:
    """The text's first few letters of other scripts."""
    letters = [letter for letter in dict.fromkeys(text) if not _is_written_in(scripts, letter)]
    return " ".join(letters[:MAX_LISTED_LETTERS])


def _is_written_in(scripts: tuple[str, ...], character: str) -> bool:
    base = unicodedata.normalize("NFKD", character)[0]
    return not base.isalpha() or unicodedata.name(base, "").startswith(scripts)
