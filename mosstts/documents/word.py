"""Opens a Word file with python-docx, within the limits on an archive."""

import io
import zipfile
from pathlib import Path
from typing import Any

from ..core.errors import InputError, require_package
from .archive import Archive, open_archive
from .blocks import Block, Kind, one_line
from .document import Document, Section
from .markup import read_paragraphs
from .matter import leave_out_apparatus
from .outline import sections_by_headings, with_lone_headings_joined
from .word_body import BodyReader, plain_text
from .word_styles import Numbering, Styles, W

# The parts whose text is not read, by the last word of their relationship's type, with the tag of each piece in them.
SIDE_PARTS = {
    "footnotes": (Kind.NOTE, "footnote"),
    "endnotes": (Kind.NOTE, "endnote"),
    "comments": (Kind.COMMENT, "comment"),
    "header": (Kind.RUNNING_HEAD, "hdr"),
    "footer": (Kind.RUNNING_HEAD, "ftr"),
}
USED_PARTS = {"officeDocument", "core-properties", "styles", "numbering", *SIDE_PARTS}
# "Strict Open XML" differs in its namespaces, which python-docx does not know.
STRICT_NAMESPACES = {
    b"purl.oclc.org/ooxml/wordprocessingml/main": b"schemas.openxmlformats.org/wordprocessingml/2006/main",
    b"purl.oclc.org/ooxml/officeDocument/": b"schemas.openxmlformats.org/officeDocument/2006/",
}


def read_word(path: Path) -> Document:
    docx = require_package("docx", "python-docx", "Reading a Word file")
    with open_archive(path) as archive:
        try:
            main = docx.Document(_text_parts(archive, docx)).part
            body, styles = main.element.find(f"{W}body"), main.styles.element
            parts = [(_kind_of(each.reltype), each.target_part) for each in _relationships(main)]
            roots = {part: (kind, docx.oxml.parse_xml(part.blob)) for kind, part in dict.fromkeys(parts)}
            has_properties = any(_kind_of(each.reltype) == "core-properties" for each in _relationships(main.package))
            stated = main.core_properties if has_properties else None
            title, author = (stated.title, stated.author) if stated else ("", "")
        except InputError:
            raise
        except Exception as error:  # python-docx has no error of its own for a broken file
            reason = one_line(str(error))[:200]
            raise InputError(f"{path.name} is not a whole Word file ({reason}). Save it again as DOCX.") from None

    numbering = next((root for kind, root in roots.values() if kind == "numbering"), None)
    reader = BodyReader(Styles(styles), Numbering(numbering))
    paragraphs = read_paragraphs(reader.read(body), path.name)
    leave_out_apparatus(paragraphs)
    aside = [block for kind, root in roots.values() for block in _side_blocks(kind, root)]
    sections = [*with_lone_headings_joined(sections_by_headings(paragraphs)), Section("", aside)]
    warnings = []
    if next(main.element.iter(f"{W}altChunk"), None) is not None:
        warnings.append(f"{path.name} embeds another document, which is not read. Open it in Word and save it again.")
    return Document.of(sections, reader.title or title.strip() or path.stem, author, warnings=warnings)


def _text_parts(archive: Archive, docx: Any) -> io.BytesIO:
    """A copy without pictures, because python-docx unpacks every part without a limit, and fails on a missing one."""
    etree = require_package("lxml.etree", "lxml", "Reading a Word file")
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as zip_file:
        for path in dict.fromkeys(archive.paths):
            if not path.lower().endswith((".xml", ".rels")):
                continue
            data = archive.markup(path)
            for strict, usual in STRICT_NAMESPACES.items():
                data = data.replace(strict, usual)
            if path.lower().endswith(".rels"):
                relationships = docx.oxml.parse_xml(data)
                relationships[:] = [each for each in relationships if _kind_of(each.get("Type", "")) in USED_PARTS]
                data = etree.tostring(relationships)
            zip_file.writestr(path.replace("\\", "/"), data)
    return copy


def _relationships(source: Any) -> list[Any]:
    return [relationship for relationship in source.rels.values() if not relationship.is_external]


def _kind_of(relationship_type: str) -> str:
    return relationship_type.rpartition("/")[2]


def _side_blocks(part_kind: str, root: Any) -> list[Block]:
    if part_kind not in SIDE_PARTS:
        return []
    kind, tag = SIDE_PARTS[part_kind]
    pieces = [root] if root.tag == W + tag else root.iterchildren(W + tag)
    return [Block(kind, plain_text(piece)) for piece in pieces]
