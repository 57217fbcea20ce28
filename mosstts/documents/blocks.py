"""The pieces that a document is made of, and which of them are spoken."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

# A paragraph without words stands for a change of scene in any text, typed or read from a file.
SCENE_BREAK_TEXT = "* * *"
CONTROL_CHARACTERS = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f]")


class Kind(Enum):
    """What a block is. The value is how reports name it."""

    HEADING = "heading"
    PARAGRAPH = "paragraph"
    LIST_ITEM = "list item"
    TABLE_ROW = "table row"
    SCENE_BREAK = "scene break"
    AS_TYPED = "text as typed"  # subtitles or a script, whose lines must stay as they are

    NOTE = "note"
    NOTE_MARK = "note mark"
    PAGE_NUMBER = "page number"
    RUNNING_HEAD = "running head"
    CONTENTS = "table of contents"
    FRONT_MATTER = "front matter"
    BACK_MATTER = "back matter"
    LICENCE = "licence"
    NAVIGATION = "navigation"
    HIDDEN = "hidden text"
    DELETED = "deleted text"
    COMMENT = "comment"
    RUBY = "ruby"
    CODE = "code"
    PICTURE = "picture"


SPOKEN_KINDS = frozenset(
    (Kind.HEADING, Kind.PARAGRAPH, Kind.LIST_ITEM, Kind.TABLE_ROW, Kind.SCENE_BREAK, Kind.AS_TYPED)
)


class Block(NamedTuple):
    """A piece of a document. Its text is unwrapped, so a line end in it is one that the author meant, as in verse."""

    kind: Kind
    text: str = ""
    level: int = 0  # of a heading, from 1

    @property
    def is_spoken(self) -> bool:
        return self.kind in SPOKEN_KINDS


def spoken_text(blocks: Iterable[Block]) -> str:
    """The spoken blocks as one text, with an empty line between them. A scene break counts only between words."""
    paragraphs: list[str] = []
    is_new_scene = False
    for block in blocks:
        if block.kind is Kind.SCENE_BREAK:
            is_new_scene = bool(paragraphs)
        elif block.is_spoken and block.text.strip():
            if is_new_scene:
                paragraphs.append(SCENE_BREAK_TEXT)
            paragraphs.append(block.text)
            is_new_scene = False
    return "\n\n".join(paragraphs)


def leave_out(blocks: Iterable[Block], kind: Kind) -> Block:
    """One block of that kind for a whole stretch that is not spoken, such as a licence."""
    return Block(kind, "\n".join(block.text for block in blocks if block.text))


def count_left_out(blocks: Iterable[Block]) -> str:
    """A line for a report, or nothing if nothing was left out."""
    counts: Counter[Kind] = Counter()
    characters = 0
    for block in blocks:
        counts[block.kind] += 1
        characters += len(block.text)
    entries = [f"{kind.value} ({count:,})" for kind, count in counts.items()]
    return f"Left out: {', '.join(entries)}. Characters in all: {characters:,}." if entries else ""


def list_left_out(blocks: Iterable[Block]) -> list[str]:
    """A line for each block that has text and is not spoken, with its kind and that text."""
    unspoken = (block for block in blocks if not block.is_spoken and block.text.strip())
    return [f"{block.kind.value}: {one_line(block.text)}" for block in unspoken]


def one_line(text: str) -> str:
    """The text on one line, without the control codes that a terminal would obey."""
    return " ".join(CONTROL_CHARACTERS.sub("", text).split())
