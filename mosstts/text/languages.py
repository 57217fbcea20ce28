"""The languages that a prompt can name, and how fast they are spoken."""

import re

from ..core.errors import InputError

# By code, spelt as the prompts want.
NAMES = {
    "zh": "Chinese", "yue": "Cantonese", "en": "English", "ar": "Arabic", "cs": "Czech", "da": "Danish",
    "nl": "Dutch", "fi": "Finnish", "fr": "French", "de": "German", "el": "Greek", "he": "Hebrew", "hi": "Hindi",
    "hu": "Hungarian", "it": "Italian", "ja": "Japanese", "ko": "Korean", "mk": "Macedonian", "ms": "Malay",
    "fa": "Persian (Farsi)", "pl": "Polish", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "es": "Spanish",
    "sw": "Swahili", "sv": "Swedish", "tl": "Tagalog", "th": "Thai", "tr": "Turkish", "vi": "Vietnamese",
}  # fmt: skip
ALL = tuple(NAMES.values())
ADDED_IN_V15 = ("yue", "nl", "fi", "hi", "mk", "ms", "ro", "sw", "tl", "th", "vi")
BEFORE_V15 = tuple(name for code, name in NAMES.items() if code not in ADDED_IN_V15)
SMALL_MODELS = tuple(name for name in BEFORE_V15 if name != "Hebrew")
CHINESE_AND_ENGLISH = ("Chinese", "English")
SPELLINGS = {**NAMES, **{name.lower(): name for name in ALL}, "persian": NAMES["fa"], "farsi": NAMES["fa"]}

# Frames for each character, as the official app estimates them.
PACES = (
    (re.compile("[\u3400-\u4dbf\u4e00-\u9fff]"), 3.098),
    (re.compile("[\u3040-\u30ff]"), 2.2),
    (re.compile("[\uac00-\ud7a3]"), 1.8),
    (re.compile(r"\d"), 3.5),  # ours: a digit is a word
)
OTHER_PACE = 0.867
PINYIN = re.compile(r"(?<![A-Za-z])[a-zü]{1,6}[1-5](?!\d) ?")


def language_name(spelling: str | None) -> str | None:
    """A name or code in any case gives the prompt's spelling; `auto` gives None."""
    key = (spelling or "").strip().lower()
    if key in ("", "auto"):
        return None
    if key not in SPELLINGS:
        raise InputError(f"language: {spelling!r} is not known. Use auto or one of {', '.join(ALL)}.")
    return SPELLINGS[key]


def expected_frames(text: str) -> float:
    text = PINYIN.sub("字", text)
    extra = sum(len(script.findall(text)) * (pace - OTHER_PACE) for script, pace in PACES)
    return len(text) * OTHER_PACE + extra
