"""Recognises what surrounds a work where no markup names it: contents, imprint, index and Gutenberg's licence.

A name alone never decides, because a chapter may be called "Cover" or "Notes". The text under it has to fit too.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby, pairwise

from ..text.headings import names_contents
from ..text.split import ends_sentence
from . import gutenberg
from .blocks import Kind
from .notes import OPENING_LABEL, leave_out_notes
from .outline import Entry
from .paragraphs import Paragraph, leave_out

NAMES = {
    Kind.CONTENTS: r"(?:list of )?(?:illustrations|figures|tables|plates)|(?:brief|detailed) contents",
    Kind.FRONT_MATTER: r"(?:front )?cover(?: page)?|(?:half[ -]?)?title[ -]?page|half[ -]?title|titelseite|couverture"
    r"|page de titre|portada|cubierta|copertina|обложка|封面|扉页|表紙"
    r"|(?:also|(?:other |more )?(?:books|titles)) by .*",
    Kind.BACK_MATTER: r"(?:general |subject )?index|(?:sach|personen)?register|stichwortverzeichnis|索引|back cover",
    Kind.NOTE: r"(?:foot|end ?)?notes|anmerkungen|fußnoten|notas|примечания|注释|註釋|脚注",
    Kind.COMMENT: r"(?:original )?transcriber['’]?s?['’]? notes?",
}
NAME_PATTERNS = {kind: re.compile(rf"(?:{names})[.:]?", re.IGNORECASE) for kind, names in NAMES.items()}
IMPRINT_SIGNS = re.compile(
    r"(?P<sign>©|\(c\) ?\d{4})|(?P<word>^copyright\b|\bcopyright (?:©|\(c\)|\d{4})|^impressum|版权|版權)"
    r"|(?P<isbn>\be?ISBN\b)"
    r"|(?P<rights>all rights reserved|alle rechte vorbehalten|tous droits réservés|todos los derechos|все права)"
    r"|(?P<edition>first (?:published|edition)|library of congress|printed in|published by)",
    re.IGNORECASE | re.MULTILINE,
)
MIN_IMPRINT_SIGNS = 2
MAX_IMPRINT_CHARACTERS = 4000
OTHER_PROSE_SHARE_PER_SIGN = 0.2
MAX_EDGE_SHARE = 0.1  # of the text, which may lie between an imprint and the book's start or end
MAX_LINE_CHARACTERS = 80  # on average, in a list or on a title page
MIN_PROSE_CHARACTERS = 200
MIN_LINKED_SHARE = 0.6  # of the characters of an entry in a table of contents
MIN_LINKS = 3
MAX_CREDITS_SEARCH = 3  # paragraphs


def leave_out_apparatus(
    paragraphs: Sequence[Paragraph], entries: Sequence[Entry] = (), declared: Mapping[int, Kind] | None = None
) -> None:
    """Changes the kind of all that is not the work itself. `declared` has what an EPUB says of the place at an index.

    `entries` are the places where something new begins, besides the headings. Their titles may be empty.
    """
    leave_out_notes(paragraphs)
    _leave_out_licence(paragraphs)
    leave_out_lists_of_links(paragraphs, Kind.CONTENTS)
    _leave_out_linked_contents(paragraphs, entries)
    declared = declared or {}
    titles = {index: each.text for index, each in enumerate(paragraphs) if each.level and not _is_index_letter(each)}
    titles |= {entry.start: entry.title for entry in entries if entry.title or entry.start not in titles}
    offsets = [0, *accumulate(len(paragraph.text) * paragraph.is_spoken for paragraph in paragraphs)]
    for start, end in pairwise(sorted({0, *titles, *declared, len(paragraphs)})):
        stretch = paragraphs[start:end]
        outside = min(offsets[start], offsets[-1] - offsets[end])
        is_whole = offsets[end] - offsets[start] == offsets[-1]
        kind = declared.get(start) or _kind_by_name(titles.get(start, "")) or _kind_by_name(stretch[0].text)
        if is_whole:
            continue
        if kind and _fits(stretch, kind, is_declared=start in declared):
            leave_out(stretch, kind)
        elif outside <= MAX_EDGE_SHARE * offsets[-1] and _is_imprint(stretch):
            leave_out(stretch, Kind.FRONT_MATTER if outside == offsets[start] else Kind.BACK_MATTER)


def leave_out_lists_of_links(paragraphs: Sequence[Paragraph], kind: Kind) -> None:
    """Finds runs of paragraphs that are mostly links. Only navigation may lead out of the document."""
    pages = {anchor for paragraph in paragraphs for anchor in paragraph.anchors if "#" not in anchor}

    def is_link(paragraph: Paragraph) -> bool:
        may_lead_there = kind is Kind.NAVIGATION or any(link.partition("#")[0] in pages for link in paragraph.links)
        is_linked = paragraph.linked_characters >= MIN_LINKED_SHARE * len(paragraph.text)
        return may_lead_there and is_linked and not paragraph.level

    above = None
    for are_links, group in groupby((paragraph for paragraph in paragraphs if paragraph.is_spoken), is_link):
        run = list(group)
        is_named = above is not None and names_contents(above.text)
        if are_links and (is_named or sum(len(paragraph.links) for paragraph in run) >= MIN_LINKS):
            leave_out([above, *run] if above and is_named else run, kind)
        above = run[-1]


def _leave_out_linked_contents(paragraphs: Sequence[Paragraph], entries: Sequence[Entry]) -> None:
    """An entry named "Contents" that holds mostly links, although they may be set as headings."""
    named = {entry.start for entry in entries if names_contents(entry.title)}
    for start, end in pairwise(sorted({*(entry.start for entry in entries), len(paragraphs)})):
        spoken = [paragraph for paragraph in paragraphs[start:end] if paragraph.is_spoken] if start in named else []
        linked = sum(paragraph.linked_characters for paragraph in spoken)
        if linked >= MIN_LINKED_SHARE * sum(len(paragraph.text) for paragraph in spoken):
            leave_out(spoken, Kind.CONTENTS)


def _leave_out_licence(paragraphs: Sequence[Paragraph]) -> None:
    start, end = gutenberg.book_span([paragraph.text for paragraph in paragraphs])
    leave_out(paragraphs[end:], Kind.LICENCE)
    leave_out(paragraphs[:start], Kind.LICENCE)
    if start:
        opening = [paragraph for paragraph in paragraphs[start:] if paragraph.is_spoken][:MAX_CREDITS_SEARCH]
        leave_out((paragraph for paragraph in opening if gutenberg.CREDITS.match(paragraph.text)), Kind.LICENCE)


def _is_index_letter(heading: Paragraph) -> bool:
    return len(heading.text) == 1 and heading.text.isalpha()


def _kind_by_name(title: str) -> Kind | None:
    if names_contents(title):
        return Kind.CONTENTS
    return next((kind for kind, pattern in NAME_PATTERNS.items() if pattern.fullmatch(title)), None)


def _fits(stretch: Sequence[Paragraph], kind: Kind, is_declared: bool) -> bool:
    """Whether the text is what its name says."""
    texts = [paragraph.text for paragraph in stretch if paragraph.is_spoken and not paragraph.level]
    if kind is Kind.COMMENT:
        return sum(map(len, texts)) <= MAX_IMPRINT_CHARACTERS
    if not texts:
        # A heading alone is a part's title, unless what stood under it has been left out already.
        return is_declared or kind is not Kind.NOTE or any(paragraph.kind is kind for paragraph in stretch)
    if kind is Kind.NOTE:
        numbered = sum(bool(label and label[1].isdigit()) for label in map(OPENING_LABEL.match, texts))
        return is_declared or (numbered > len(texts) / 2 and all(each.kind is not Kind.LIST_ITEM for each in stretch))
    lines = [line for text in texts for line in text.split("\n")]
    has_prose = any(len(line) >= MIN_PROSE_CHARACTERS and ends_sentence(line) for line in lines)
    is_list = sum(map(len, lines)) <= MAX_LINE_CHARACTERS * len(lines)
    if is_declared:
        return is_list and not (has_prose and kind is not Kind.BACK_MATTER)
    return is_list and not has_prose and sum(map(ends_sentence, lines)) <= len(lines) / 2


def _is_imprint(stretch: Sequence[Paragraph]) -> bool:
    texts = [paragraph.text for paragraph in stretch if paragraph.is_spoken]
    if not texts or sum(map(len, texts)) > MAX_IMPRINT_CHARACTERS:
        return False
    signs = {sign.lastgroup for text in texts for sign in IMPRINT_SIGNS.finditer(text)}
    # A story that only ends in a line of copyright has more prose without such signs than with them.
    other = sum(len(text) for text in texts if ends_sentence(text) and not IMPRINT_SIGNS.search(text))
    share = OTHER_PROSE_SHARE_PER_SIGN * (len(signs) - 1)
    return len(signs) >= MIN_IMPRINT_SIGNS and other <= share * sum(map(len, texts))
