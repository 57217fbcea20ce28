"""Finds notes and their marks where a document tells them only by raised type and by links there and back."""

import re
from collections.abc import Sequence
from itertools import pairwise

from .blocks import Block, Kind
from .formulas import SUPERSCRIPTS
from .paragraphs import Mark, Paragraph, leave_out, positions

LABEL = r"(?:(?:注|註|[Nn]ote ?|[※＊*])?\d{1,4}|[A-Za-z]|[ivx]{1,5}|[*†‡§¶※＊①-⑳]{1,4})"
MARK = re.compile(rf"[\[({{（［〔【]? ?{LABEL}(?: ?[,–-] ?\d{{1,3}}){{0,9}} ?[\])}}）］〕】]?")
OPENING_LABEL = re.compile(rf"[\[({{（［〔【]?(?:Footnote )?({LABEL})(?!\w)")
BRACKETS = "[](){}（）［］〔〕【】 "
BRACKET_PAIRS = ("[]", "()", "（）", "［］")
BASE_OF_POWER = re.compile(r"(?:\b[a-zA-Zα-ωµ]{1,2}|\d|\))$")  # a unit, a variable or a number, as in m² or 10³
SHORT_WORD = re.compile(r"\b(?:it|is|he|me|we|us|be|do|go|so|to|on|of|up|at|by|no|or)$")
END_OF_WORD = re.compile(r"(?:[a-zà-ÿ]{4}|[\u2e80-\u9fff])[.,;:!?。，”’\"')]{1,3}$")  # unlike "Fig." or "p."
CONTEXT_PIECES = 6
CONTEXT_CHARACTERS = 8
MAX_NOTE_PARAGRAPHS = 8


def leave_out_notes(paragraphs: Sequence[Paragraph]) -> None:
    """Takes the marks out of a whole document's paragraphs, and changes the kind of the notes that they lead to."""
    places = positions(paragraphs)
    mark_places: dict[int, int] = {}  # by the place of the note
    for index, paragraph in enumerate(paragraphs):
        for mark in paragraph.marks:
            targets = [places[target] for target in mark.targets if places.get(target, -1) > index]
            if _take_out_mark(paragraph, mark, any(_leads_back(paragraphs[at], index, places) for at in targets)):
                label = paragraph.asides[-1].text
                for at in targets:
                    if _leads_back(paragraphs[at], index, places) or _opens_with(paragraphs[at], label):
                        mark_places.setdefault(at, index)
        if paragraph.marks:
            paragraph.join_pieces()
    for (start, mark_place), (end, next_mark_place) in pairwise([*sorted(mark_places.items()), (len(paragraphs), -1)]):
        is_among_notes = 0 <= next_mark_place < start and mark_place < start
        leave_out(_note_at(paragraphs[start : min(end, start + MAX_NOTE_PARAGRAPHS + 1)], is_among_notes), Kind.NOTE)


def _note_at(paragraphs: Sequence[Paragraph], is_among_notes: bool) -> Sequence[Paragraph]:
    """The first paragraph and those that continue it. In a list of notes, all up to the next note do."""
    is_among_notes = is_among_notes and len(paragraphs) <= MAX_NOTE_PARAGRAPHS
    # A label that stands alone, as in a list of definitions, belongs to the paragraph after it.
    shortest = 2 if MARK.fullmatch(paragraphs[0].text.rstrip(".")) else 1
    for count, paragraph in enumerate(paragraphs[shortest:], shortest):
        if paragraph.level or not (is_among_notes or paragraph.continues_element):
            return paragraphs[:count]
    return paragraphs


def _take_out_mark(paragraph: Paragraph, mark: Mark, is_linked_back: bool) -> bool:
    """Removes it if it refers to a note, and otherwise writes it as it is spoken."""
    pieces = paragraph.pieces
    if mark.piece >= len(pieces):
        return False
    label = pieces[mark.piece]
    earlier = pieces[max(0, mark.piece - CONTEXT_PIECES) : mark.piece]
    before = "".join(piece[-CONTEXT_CHARACTERS:] for piece in earlier)
    after = "".join(piece[:1] for piece in pieces[mark.piece + 1 : mark.piece + CONTEXT_PIECES])
    follows_mark = not before and bool(paragraph.asides) and paragraph.asides[-1].kind is Kind.NOTE_MARK
    if mark.is_raised and after[:1] in ("/", "⁄") and label.isdigit():
        pieces[mark.piece] = f" {label}"  # the top of a fraction
        return False
    if not (mark.is_certain or follows_mark or _refers_to_note(label, mark, before, is_linked_back)):
        pieces[mark.piece] = label.translate(SUPERSCRIPTS) if mark.is_raised else label
        return False
    pieces[mark.piece] = ""
    if before[-1:] + after[:1] in BRACKET_PAIRS:
        _remove_brackets(pieces, mark.piece)
    paragraph.asides.append(Block(Kind.NOTE_MARK, label))
    return True


def _refers_to_note(label: str, mark: Mark, before: str, is_linked_back: bool) -> bool:
    if not before.strip(BRACKETS + "\n"):
        return False  # the number of a verse, a chapter or a note itself
    is_plain = label[0].isalnum()
    if mark.targets:
        if mark.is_raised or before.endswith("[") or (not is_plain and label[0] != "("):
            return True
        return not before[-1].isspace() and (is_linked_back or (label.isdigit() and bool(END_OF_WORD.search(before))))
    if not is_plain:
        return not BASE_OF_POWER.search(before) or label[0] != "("
    if not label[0].isdigit() or before[-1].isspace():
        return False  # an ending as in 1ᵉ, or a number that stands alone
    return not BASE_OF_POWER.search(before) or bool(SHORT_WORD.search(before))


def _remove_brackets(pieces: list[str], index: int) -> None:
    opening = next(at for at in range(index, -1, -1) if pieces[at])
    closing = next(at for at in range(index, len(pieces)) if pieces[at])
    pieces[opening] = pieces[opening][:-1]
    pieces[closing] = pieces[closing][1:]


def _leads_back(note: Paragraph, mark_place: int, places: dict[str, int]) -> bool:
    """A note's link back is its first or its last. A heading that links back belongs to a table of contents."""
    return not note.level and any(places.get(link) == mark_place for link in note.links[:1] + note.links[-1:])


def _opens_with(note: Paragraph, label: str) -> bool:
    opening = OPENING_LABEL.match(note.text)
    return not note.level and opening is not None and opening[1] == label.strip(BRACKETS)
