"""Cuts a text at the best boundaries that it has. The pieces always add up to the text, character for character."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

CJK, SOUTHEAST_ASIAN = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef", "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
UNSPACED = CJK + SOUTHEAST_ASIAN  # the scripts without spaces between words
CLOSERS = "\"'”’»›)\\]}）】》」』*_"
SPACED_STOPS, UNSPACED_STOPS = ".!?…‼⁇⁈⁉؟۔\u037e։።", "。！？｡।॥។။"
STOP = f"[{SPACED_STOPS}{UNSPACED_STOPS}]"
SENTENCE_END = re.compile(
    rf"(?<!{STOP})(?:{STOP}*[{UNSPACED_STOPS}]{STOP}*[{CLOSERS}]*\s*|{STOP}+[{CLOSERS}]*(?:\s+|(?=[{UNSPACED}])))"
)
CLAUSE_END = re.compile(rf"[,;:،؛][{CLOSERS}]*\s+|[，、；：][{CLOSERS}]*\s*|[—–]+\s*(?=\D)")
ENDS_SENTENCE = re.compile(rf"{STOP}[{CLOSERS}\s]*$")
# A full stop after one of these does not end a sentence, nor inside a line does one after an initial.
TITLES = "(?i:mr|mrs|ms|dr|prof|st|mt|sr|sra|jr|vs|fig|vol|nr|mme|mlle|hr|fr|bzw|ca|capt|lt|sgt|rev)"
TITLE = re.compile(rf"(?:^|[\s(\"'“]){TITLES}\.$")
ABBREVIATION = re.compile(rf"(?:^|[\s(\"'“])(?:{TITLES}|[A-HJ-ZА-Я]|(?:[^\W\d]\.)+[^\W\d])\.$")
UNBREAKABLE = re.compile(
    r"\[[^\[\]\n]{1,60}\]|(?<![\w/])/[^/\s][^/\n]{0,200}/(?![\w/])"
)  # a mark such as [laugh], or IPA
LEADING_VOWELS = "เแโใไເແໂໃໄ"
SHORT_LINE, LONGEST_WRAPPED_LINE = 40, 200  # columns

Size = Callable[[str], float]


def paragraphs(text: str) -> list[str]:
    """A line break ends one, unless it is only there because the text was wrapped."""
    lines, ends, place = text.splitlines(keepends=True), [], 0
    for line, following in pairwise(lines):
        place += len(line)
        if following.strip() and not _is_wrapped(line.strip(), following.strip()):
            ends.append(place)
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)]) if start < end]


def _is_wrapped(line: str, following: str) -> bool:
    width = len(line) + len(re.findall(f"[{CJK}]", line))
    if not 0 < width <= LONGEST_WRAPPED_LINE or ends_sentence(line) or re.match(f"[{SOUTHEAST_ASIAN}]", line[-1]):
        return False
    return width >= SHORT_LINE or following[0].islower() or bool(CLAUSE_END.match(f"{line[-1]} x"))


def sentences(text: str) -> list[str]:
    return _cut(text, _sentence_ends(text))


def ends_sentence(text: str) -> bool:
    ending = text.rstrip()[-24:]
    return bool(ENDS_SENTENCE.search(ending)) and not TITLE.search(ending)


def split(text: str, size: Size, limit: float) -> list[str]:
    """Pieces of about equal size, none above `limit` unless it is a single character."""
    return _split(text, size, limit, 0)


def _split(text: str, size: Size, limit: float, level: int) -> list[str]:
    if level == len(LEVELS) or size(text) <= limit:
        return [text]
    pieces: list[str] = []
    run: list[tuple[str, float]] = []
    for atom in LEVELS[level](text):
        if (atom_size := size(atom)) <= limit:
            run.append((atom, atom_size))
        else:
            pieces += [*_pack(run, limit), *_split(atom, size, limit, level + 1)]
            run = []
    return pieces + _pack(run, limit)


def _pack(atoms: list[tuple[str, float]], limit: float) -> list[str]:
    pieces: list[str] = []
    left, filled, goal = sum(size for _, size in atoms), 0.0, 0.0
    for atom, size in atoms:
        if not pieces or (size and (filled + size > limit or filled + size / 2 > goal)):
            pieces.append("")
            filled, goal = 0.0, left / max(1, math.ceil(left / limit))
        pieces[-1] += atom
        filled, left = filled + size, left - size
    return pieces


def _sentence_ends(text: str) -> Iterator[int]:
    for stop in SENTENCE_END.finditer(text):
        goes_on = text[stop.end() : stop.end() + 1].islower() and stop[0].strip() != "."
        if not goes_on and not ABBREVIATION.search(text[max(0, stop.start() - 24) : stop.end()].rstrip()):
            yield stop.end()


def _cut(text: str, places: Iterable[int], keep_marks: bool = True) -> list[str]:
    spans = [span.span() for span in UNBREAKABLE.finditer(text)] if keep_marks else []

    def is_free(place: int) -> bool:
        before = bisect_right(spans, (place, 0))
        return 0 < place < len(text) and not (before and place < spans[before - 1][1])

    return [text[start:end] for start, end in pairwise([0, *filter(is_free, places), len(text)])]


def _ends_of(pattern: re.Pattern[str]) -> Callable[[str], list[str]]:
    return lambda text: _cut(text, (match.end() for match in pattern.finditer(text)))


def _characters(text: str) -> list[str]:
    """Marks stay with their letters."""
    places = (
        n
        for n in range(1, len(text))
        if unicodedata.category(text[n])[0] in "LN" and text[n - 1] not in f"{LEADING_VOWELS}\u200d\u094d"
    )
    return _cut(text, places, keep_marks=False)


LEVELS = (sentences, _ends_of(CLAUSE_END), _ends_of(re.compile(r"[\s\u200b]+")), _characters, list)
