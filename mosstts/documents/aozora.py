"""The conventions of Aozora Bunko's Japanese texts: ruby, the editors' notes, and the matter around the work."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from ..text.spoken import has_words
from .blocks import Block, Kind

NOTE = re.compile(r"［＃(?:[^［］\n]|［[^［］\n]*］)*］")
RUBY = re.compile(r"《[^《》\n]*》")
# Chinese has these brackets around titles, so only a reading in kana shows that they are ruby.
KANA_RUBY = re.compile(r"[\u3400-\u9fff々]《[\u3041-\u30ff]{1,30}》")
RUBY_BASE_MARK = re.compile(r"[｜|](?=[^｜|《\n]{1,60}《)")
# A character that Shift JIS lacks: ※ and a note that describes it, perhaps with its reading.
MISSING_CHARACTER = re.compile(r"※［＃(?P<description>[^［］\n]*)］(?:《(?P<reading>[^《》\n]*)》)?")
JIS_POSITION = re.compile(r"(?<![\d-])(?P<plane>[12])-(?P<row>\d{1,2})-(?P<cell>\d{1,2})(?![\d-])")
CODE_POINT = re.compile(r"U\+(?P<digits>2?[0-9A-CF][0-9A-F]{3})\b")
REPEAT_MARK = re.compile(r"(?P<first>\w)(?P<second>\w)／(?P<voiced>″)?＼")
HEADING_NOTE = re.compile(r"(?:［＃|は)(?P<size>[大中小])見出し］")
HEADING_LEVELS = {"大": 1, "中": 2, "小": 3}
LEGEND = re.compile(r"^-{20,}\n\n?【テキスト中に現れる記号について】\n(?:.*\n){1,60}?-{20,}$", re.MULTILINE)
COLOPHON = re.compile(r"^(?:底本[：:]|［＃本文終わり］)", re.MULTILINE)


class Work(NamedTuple):
    blocks: list[Block]
    title: str
    author: str


def is_aozora(text: str) -> bool:
    return bool(NOTE.search(text) or KANA_RUBY.search(text) or COLOPHON.search(text))


def read(text: str) -> Work:
    """Each line is a paragraph, because these texts are never wrapped."""
    colophon = COLOPHON.search(text)
    end = colophon.start() if colophon else len(text)
    legend = LEGEND.search(text, 0, end)
    head = list(_blocks(text[: legend.start()])) if legend else []
    blocks = [*head, Block(Kind.FRONT_MATTER, legend[0])] if legend else []
    blocks += _blocks(text[legend.end() if legend else 0 : end])
    if colophon:
        blocks.append(Block(Kind.BACK_MATTER, text[end:].strip()))
    # The head names the work first, and then those who wrote and translated it.
    names = [block.text for block in head if block.is_spoken]
    people = [name for name in names[1:] if not name.endswith("訳")]
    return Work(blocks, names[0] if names else "", people[-1] if people else "")


def _blocks(text: str) -> Iterator[Block]:
    for typed in text.split("\n"):
        line = MISSING_CHARACTER.sub(_missing_character, typed)
        notes = NOTE.findall(line)
        line = NOTE.sub("", line)
        readings = RUBY.findall(line)
        line = RUBY.sub("", RUBY_BASE_MARK.sub("", line))
        line = REPEAT_MARK.sub(_repeated, line).strip()
        if heading := HEADING_NOTE.search(typed):
            yield Block(Kind.HEADING, line, HEADING_LEVELS[heading["size"]])
        elif line:
            yield Block(Kind.PARAGRAPH, line) if has_words(line) else Block(Kind.SCENE_BREAK)
        yield from (Block(Kind.RUBY, reading) for reading in readings)
        yield from (Block(Kind.COMMENT, note) for note in notes)


def _missing_character(note: re.Match[str]) -> str:
    """The reading, since a model hardly knows so rare a character. Else the character, or the note alone."""
    if note["reading"]:
        return note["reading"]
    if code_point := CODE_POINT.search(note["description"]):
        return chr(int(code_point["digits"], 16))
    if position := JIS_POSITION.search(note["description"]):
        euc = bytes(min(0xA0 + int(position[part]), 0xFF) for part in ("row", "cell"))
        second_plane = b"\x8f" if position["plane"] == "2" else b""
        return (second_plane + euc).decode("euc_jis_2004", errors="ignore")
    return note[0].removeprefix("※")


def _repeated(mark: re.Match[str]) -> str:
    """／＼ repeats the two characters before it, and ／″＼ also voices the first of them."""
    first = mark["first"]
    if mark["voiced"]:
        first = unicodedata.normalize("NFC", first + "\u3099")[0]
    return mark["first"] + mark["second"] + first + mark["second"]
