"""The languages that a prompt can name, and how fast they are spoken."""

import re

from ..core.errors import InputError
from ..core.messages import Message

# Each language's code, and its name as the models' prompts spell it. The menus have this order, so add to the end.
NAMES = {
    "zh": "Chinese", "yue": "Cantonese", "en": "English", "ar": "Arabic", "cs": "Czech", "da": "Danish",
    "nl": "Dutch", "fi": "Finnish", "fr": "French", "de": "German", "el": "Greek", "he": "Hebrew", "hi": "Hindi",
    "hu": "Hungarian", "it": "Italian", "ja": "Japanese", "ko": "Korean", "mk": "Macedonian", "ms": "Malay",
    "fa": "Persian (Farsi)", "pl": "Polish", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "es": "Spanish",
    "sw": "Swahili", "sv": "Swedish", "tl": "Tagalog", "th": "Thai", "tr": "Turkish", "vi": "Vietnamese",
    "no": "Norwegian",
}  # fmt: skip
CODES = {name: code for code, name in NAMES.items()}
ALL = tuple(NAMES.values())
V15 = tuple(name for name in ALL if name != "Norwegian")  # the languages of the v1.5 models
ADDED_IN_V15 = ("yue", "nl", "fi", "hi", "mk", "ms", "ro", "sw", "tl", "th", "vi")
BEFORE_V15 = tuple(name for name in V15 if CODES[name] not in ADDED_IN_V15)
SMALL_MODELS = tuple(name for name in BEFORE_V15 if name != "Hebrew")  # the languages of the small models
CHINESE_AND_ENGLISH = ("Chinese", "English")
# What a user may type, in lower case.
SPELLINGS = {
    **NAMES,
    **{name.lower(): name for name in ALL},
    "persian": NAMES["fa"],
    "farsi": NAMES["fa"],
    "nb": NAMES["no"],  # Bokmål, as systems name Norwegian
}
REGIONAL_CODE = re.compile(r"([a-z]{2,3})[-_](?:[a-z]{2}|\d{3})")  # such as en-US, pt_BR or es-419
REGIONAL_SPELLINGS = {"zh-hk": "yue", "zh-mo": "yue"}  # in speech software these mean Cantonese

# How many frames of 80 ms a character takes, as the official app estimates it. Segments are cut by these numbers, and
# stored takes are found by their segment's text, so a change here has takes made again.
FRAMES_PER_CHARACTER = (
    (re.compile("[\u3400-\u4dbf\u4e00-\u9fff]"), 3.098),  # Chinese characters
    (re.compile("[\u3040-\u30ff]"), 2.2),  # kana
    (re.compile("[\uac00-\ud7a3]"), 1.8),  # Hangul
    (re.compile(r"\d"), 3.5),  # our addition, since a digit is spoken as a whole word
)
FRAMES_PER_OTHER_CHARACTER = 0.867
PINYIN_SYLLABLE = re.compile(r"(?<![A-Za-z])[a-zü]{1,6}[1-5](?!\d) ?")


def language_name(spelling: str | None) -> str | None:
    """The prompts' name for a language that is given by name or code, in any case. `auto` gives None."""
    key = (spelling or "").strip().lower()
    if key in ("", "auto"):
        return None
    if regional := REGIONAL_CODE.fullmatch(key):
        key = REGIONAL_SPELLINGS.get(key.replace("_", "-"), regional[1])
    if key not in SPELLINGS:
        raise InputError(
            Message(
                "{language}: {spelling!r} is not known. Use auto or one of {names}.",
                spelling=spelling,
                names=", ".join(ALL),
            )
        )
    return SPELLINGS[key]


def expected_frames(text: str) -> float:
    """Estimate how long the text takes to say, in frames of 80 ms."""
    text = PINYIN_SYLLABLE.sub("字", text)  # a syllable takes as long as a Chinese character
    extra = sum(
        len(characters.findall(text)) * (frames - FRAMES_PER_OTHER_CHARACTER)
        for characters, frames in FRAMES_PER_CHARACTER
    )
    return len(text) * FRAMES_PER_OTHER_CHARACTER + extra
