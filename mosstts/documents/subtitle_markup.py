"""Turns a cue's marked-up text into the lines that a player shows. Only the formats' own tags count as markup."""

import html
import re

from ..text.names import INVISIBLE_MARKS
from ..text.tags import Tags
from .subtitle_formats import Event

# In the plain lines, a WebVTT voice tag is a new line that opens with the name between two NULs.
VOICE_MARK = re.compile("\0([^\0]*)\0(.*)")
VOICE_TAG = re.compile(r"<v(?:\.[\w.-]*)?[ \t]([^<>\n]+)>")
OVERRIDE = re.compile(r"(\{[^{}]*\})")  # in ASS, tags or a comment
DRAWING_MODE = re.compile(r"\\p(\d)")  # from \p1 to \p0, the text is a shape
SRT_OVERRIDE = re.compile(r"\{(?:\\[^{}]*|[A-Za-z]:[^{}]*|/?[biu])\}")  # the tags of ASS and MicroDVD that SRT borrows
RUBY_TEXT = re.compile(r"<r[tp](?:\.[\w.-]*)?>(?:[^<]|<(?!/?r(?:t|p|uby)\b))*", re.IGNORECASE)
LINE_BREAK = re.compile(r"(?i:</?br ?/?>)|\\N")
TAG_NAMES = "b|i|u|s|c|v|a|p|em|strong|font|span|div|ruby|rb|rt|rp|lang|sub|sup|small|big|center"
# After its name a tag has classes or attributes, so "a<b and b>c" is none.
TAG = re.compile(
    rf"<(?:{TAG_NAMES})(?:\.[^\s<>]*| ?/| )?>|<[a-z]\w*\s[\w -]*=[^<>]*>|</ ?[a-z][\w.]* ?>"
    r"|<lang[. ][^<>]*>|<\d[\d:.]*\.\d{3}>",
    re.IGNORECASE,
)
BARE_TAG = re.compile(r"<(/?)(\w+)>")
ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
ANGLE_QUOTES = re.compile(r"<<([^<>]*)>>")


def plain_lines(event: Event, model_tags: Tags) -> list[str]:
    """The event's lines without markup. A tag that the model reads, such as <strong>, stays."""
    text = event.text.replace("\0", "")
    text = SRT_OVERRIDE.sub("", text) if event.style is None else _without_overrides(text)
    text = LINE_BREAK.sub("\n", text).replace("\\h", " ")  # \h is a space that does not break
    text = VOICE_TAG.sub(lambda tag: f"\n\0{tag[1].strip()}\0", text)
    text = _without_tags(RUBY_TEXT.sub("", text), model_tags)
    text = ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = ANGLE_QUOTES.sub(r"\1", INVISIBLE_MARKS.sub("", text))
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _without_tags(text: str, model_tags: Tags) -> str:
    """Players also hide a tag that they do not know, if it is closed."""
    closed = {name for slash, name in BARE_TAG.findall(text) if slash}

    def without_markup(stretch: str) -> str:
        return TAG.sub("", BARE_TAG.sub(lambda tag: "" if tag[2] in closed else tag[0], stretch))

    return model_tags.around(without_markup, text)


def _without_overrides(text: str) -> str:
    """The text of an ASS event without its tags, comments and shapes."""
    shown = []
    is_drawing = False
    for index, part in enumerate(OVERRIDE.split(text)):
        if index % 2:
            modes = DRAWING_MODE.findall(part)
            is_drawing = modes[-1] != "0" if modes else is_drawing
        elif not is_drawing:
            shown.append(part)
    return "".join(shown).replace("\\n", "\n")
