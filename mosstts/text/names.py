"""Recognises a speaker's name as people type it before a line, in scripts and in subtitles."""

import re
import unicodedata
from collections.abc import Container

from .split import UNSPACED

# Marks of writing direction, and the byte order marks that joined files have in their middle.
INVISIBLE_MARKS = re.compile("[\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
COLOUR_CODE = re.compile("\x1b\\[[0-9;]{0,40}m")  # in a text that was copied from a terminal
LINE_END = re.compile(r"\r{0,2}\n|[\r\u2028\u2029]")  # a file that was converted twice has two returns
# A stage direction or a sound caption: anything in brackets.
DIRECTION = re.compile(r"\([^()]*\)|（[^（）]*）|\[[^\[\]]*\]|【[^【】]*】|［[^［］]*］")
# A list's dash or Markdown's emphasis before a name. The lookahead stops backtracking, which would be quadratic.
LEADING_MARKS = r"[-*_\s]*(?![-*_\s])"
NAME_AND_COLON = re.compile(
    rf"{LEADING_MARKS}[\[【［]?(?P<name>[^\[\]【】［］()（）:：*\n]{{1,40}})[\]】］]?[*_\s]*"
    r"(?:[(（\[][^)）\]\n]*[)）\]][*_\s]*)?"  # a direction, as in "Bob (whispering):"
    r"[:：](?!//)"  # but not the colon of a web address
    r"(?:[*_]+(?=\s|$)|\*\*)?"  # the end of the emphasis in "**Bob:**"
    r"(?P<words>.*)",
    re.DOTALL,
)
NAME_WORD = re.compile(r"[^\W_][\w'’.·・-]*|#\d+|&")
PARTICLES = {"de", "van", "von", "der", "la", "le", "the", "of", "da", "di", "and", "&"}
# Words before a colon that open a heading or a sentence. The last Chinese form is "someone said:".
NOT_NAMES = re.compile(
    r"(?:chapter|scene|act|part|episode|title|note|warning|remember|step|example|listen|look|first|second|ps)\b"
    r"|第.+[章幕场集回]$|(?:注意|例如|比如|标题)$|.+[说道问喊答是]$",
    re.IGNORECASE,
)
MAX_NAME_WORDS = 4
MAX_PROPER_WORDS = 3  # without particles and numbers
MAX_ABBREVIATION_CHARACTERS = 5  # as in "Prof."; a longer word with a full stop ends a sentence
MAX_UNSPACED_NAME_CHARACTERS = 12
# A foreign name in katakana is long, whereas a few Chinese characters or hiragana already make a sentence.
COUNTS_TWICE = re.compile("[\u3040-\u309f\u3400-\u9fff]")
# Names such as "Guard 1" and "Guard 2", "Twin A" and "Twin B", or two Chinese ones differ by one character on purpose.
DISTINCT_BY_ONE_CHARACTER = re.compile(rf"\d|[{UNSPACED}]|\s.$")


def typed_lines(text: str) -> list[str]:
    """The lines as an editor numbers them, without invisible marks."""
    return LINE_END.split(INVISIBLE_MARKS.sub("", COLOUR_CODE.sub("", text)))


def name_key(name: str) -> str:
    """A form of the name that is equal for two spellings that differ only in case, spacing or width."""
    key = unicodedata.normalize("NFKC", name).casefold()
    key = key.replace("_", " ").replace("’", "'")
    key = " ".join(key.split())
    return re.sub(r" (?=#?\d+$)", "", key)  # "Speaker 1" is "Speaker1"


def split_name(line: str, known: Container[str]) -> tuple[str | None, str]:
    """The name before a colon and the words after it, or None and the whole line. `known` holds name keys."""
    match = NAME_AND_COLON.match(line)
    if match is None or _opens_with_colon_in_brackets(line):
        return None, line
    name = " ".join(match["name"].strip("_ ").split())
    words = match["words"]
    if name_key(name) in known:
        return name, words.strip()
    is_time = name[-1:].isdigit() and words[:1].isdigit()
    if is_time or not looks_like_name(name):
        return None, line
    return name, words.strip()


def looks_like_name(name: str) -> bool:
    """Whether words that nobody has listed as a name could be one."""
    name = _without_combining_marks(name)
    words = name.split()
    if not 1 <= len(words) <= MAX_NAME_WORDS or not words[0][0].isalpha():
        return False
    if NOT_NAMES.match(name) or not all(map(_is_name_word, words)):
        return False
    if re.search(f"[{UNSPACED}]", name):
        return len(name) + len(COUNTS_TWICE.findall(name)) <= MAX_UNSPACED_NAME_CHARACTERS
    proper_words = list(filter(_is_proper_word, words))
    if len(proper_words) == 1:
        return True
    has_lower_case_word = any(word[0].islower() for word in proper_words)
    return len(proper_words) <= MAX_PROPER_WORDS and not has_lower_case_word


def is_one_slip_from(typed: str, meant: str) -> bool:
    """Whether one letter was added, dropped, changed or swapped with the next. Both arguments are name keys."""
    if typed == meant or min(len(typed), len(meant)) < 2:
        return False
    if DISTINCT_BY_ONE_CHARACTER.search(f"{typed} {meant}"):
        return False
    while typed[:1] == meant[:1]:
        typed = typed[1:]
        meant = meant[1:]
    added = typed[1:] == meant
    dropped = typed == meant[1:]
    changed = typed[1:] == meant[1:]
    swapped = typed == meant[1:2] + meant[:1] + meant[2:]
    return any((added, dropped, changed, swapped))


def _opens_with_colon_in_brackets(line: str) -> bool:
    """As in "[Sound: thunder]", but not in "[Ann:] Hello"."""
    direction = DIRECTION.match(line.lstrip("-*_ "))
    return direction is not None and bool(re.search("[:：]", direction[0][:-2]))


def _without_combining_marks(text: str) -> str:
    """Drop accents and vowel signs, which a regular expression does not count as parts of a word."""
    return "".join(character for character in text if not unicodedata.category(character).startswith("M"))


def _is_name_word(word: str) -> bool:
    if word.endswith(".") and len(word) > MAX_ABBREVIATION_CHARACTERS:
        return False
    return bool(NAME_WORD.fullmatch(word))


def _is_proper_word(word: str) -> bool:
    return word not in PARTICLES and not word.lstrip("#").isdigit()
