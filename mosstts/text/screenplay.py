"""The parts of a screenplay that are not spoken, as it is typed, printed, or written in the Fountain format."""

import re

EMPHASIS = "*_"
SCENE_HEADING = re.compile(r"(?:\d{1,4}[A-Z]?\.?\s+)?(?:INT|EXT|EST|I/E|INT\.?/EXT|EXT\.?/INT)[. ]|(?i:int|ext)\. ")
TRANSITION = re.compile(r"[A-Z ]{1,30} TO:|(?:FADE|CUT|DISSOLVE) (?:IN|OUT|UP|TO BLACK|TO WHITE)[.:]?")
PAGE_MARK = re.compile(r"\(?(?:MORE|CONTINUED)\)?:?(?: \(\d+\))?|\d{1,3}[A-Z]?\.|={3,}")
TITLE_PAGE_KEY = re.compile(r"(?:title|credit|authors?|source|draft date|contact|copyright):", re.IGNORECASE)
# Fountain's marks at the start of a line.
FORCED_HEADING = re.compile(r"\.[^\W_]")
OUTLINE = re.compile(r"#|=(?!=)")
FORCED_TRANSITION = re.compile(r">.*[^<]")
FORCING_MARKS = re.compile(r"^[!~]|^>\s*(?=.*<$)|<$")  # of action, lyrics and centred text
COMMENT_BRACKETS = (("/*", "*/"), ("[[", "]]"))


def is_scene_heading(text: str) -> bool:
    return bool(SCENE_HEADING.match(text.lstrip(EMPHASIS)))


def is_transition(text: str) -> bool:
    return bool(TRANSITION.fullmatch(text.strip(EMPHASIS)))


def unspoken_kind(text: str, is_in_speech: bool) -> str | None:
    """What a line of a screenplay is, if it is not spoken."""
    if is_scene_heading(text):
        return "scene heading"
    if is_transition(text):
        return "transition"
    if is_in_speech and not text.startswith("("):
        return None  # a character may well say "12."
    if PAGE_MARK.fullmatch(text):
        return "page mark"
    if FORCED_HEADING.match(text):
        return "scene heading"
    if FORCED_TRANSITION.fullmatch(text):
        return "transition"
    return "outline" if OUTLINE.match(text) else None
