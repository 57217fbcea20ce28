"""Finds the notes of a plain text by their marks, which are typed as [1] or {1}."""

import re
from itertools import pairwise

from .blocks import Block, Kind

MARK = re.compile(r" ?(?P<mark>\[\d{1,3}\]|\{\d{1,3}\})")
# As in "at last.[1]". An index such as a[1] follows a shorter word.
MARK_AFTER_WORD = re.compile(r"(?:(?<=[^\W\d_]{3})|(?<=[.,;:!?”’»。，]))\[(?P<number>\d{1,3})\]")
MIN_MARKS_WITHOUT_NOTES = 3


def mark_notes(blocks: list[Block]) -> list[Block]:
    """The blocks, with the notes and their marks as blocks that are not spoken."""
    spoken = [block.text for block in blocks if block.is_spoken]
    with_a_note = _with_a_note(spoken)
    marks = with_a_note | _counting_upwards(spoken)
    result: list[Block] = []
    for block in blocks:
        opening = MARK.match(block.text)
        if not block.is_spoken or not marks:
            result.append(block)
        elif opening and opening["mark"] in with_a_note:
            result.append(Block(Kind.NOTE, block.text))
        else:
            text = MARK.sub(lambda found: "" if found["mark"] in marks else found[0], block.text)
            result.append(block._replace(text=text))
            result += (Block(Kind.NOTE_MARK, mark) for mark in MARK.findall(block.text) if mark in marks)
    return result


def _with_a_note(paragraphs: list[str]) -> set[str]:
    """The marks that open a paragraph after they stood inside one. A dialogue's [1] opens one first."""
    waiting: set[str] = set()
    found = set()
    for text in paragraphs:
        opening = MARK.match(text)
        if opening is None:
            waiting.update(MARK.findall(text))
        elif opening["mark"] in waiting:
            found.add(opening["mark"])
    return found


def _counting_upwards(paragraphs: list[str]) -> set[str]:
    """The marks that hang on words, if they count from 1 as those of notes do."""
    numbers = [int(number) for text in paragraphs for number in MARK_AFTER_WORD.findall(text)]
    rising = sum(earlier < later for earlier, later in pairwise([0, *numbers]))
    is_series = len(numbers) >= MIN_MARKS_WITHOUT_NOTES and numbers[0] == 1 and rising > 0.8 * len(numbers)
    return {f"[{number}]" for number in range(1, max(numbers) + 1)} if is_series else set()
