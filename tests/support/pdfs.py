"""Writes small PDFs. The type is Courier, so lines of equal length are equally wide."""

import textwrap
from typing import NamedTuple

LEFT = 72
TOP = 700
LEADING = 14
LETTER_WIDTH = 0.6  # times the type's size
PICTURE = "q 400 0 0 600 72 100 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q"


class Text(NamedTuple):
    words: str
    x: float = LEFT
    y: float = TOP
    size: float = 10
    turn: str = "1 0 0 1"

    def __str__(self):
        return f"BT /F {self.size} Tf {self.turn} {self.x} {self.y} Tm <{self.words.encode('cp1252').hex()}> Tj ET"


def column(lines, x=LEFT, y=TOP, leading=LEADING):
    """Spaces before a line indent it, and an empty line leaves a gap."""
    return [
        Text(line.strip(), x + 10 * LETTER_WIDTH * (len(line) - len(line.lstrip())), y - leading * row)
        for row, line in enumerate(lines)
        if line
    ]


def indented(paragraphs, width=60):
    return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, width, initial_indent="   ")]


def pdf_bytes(pages, bookmarks=(), info="", trailer="", font="", letters=""):
    """A page is a list of `Text`s and `PICTURE`s. A bookmark is a title and a page's index.

    `letters` are what the font says that its a, b, c and so on stand for.
    """
    first_bookmark = 6 + 2 * len(pages)
    meaning = f"/ToUnicode {first_bookmark + len(bookmarks)} 0 R" if letters else ""
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /Outlines 5 0 R >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{' '.join(f'{6 + 2 * n} 0 R' for n in range(len(pages)))}] >>",
        f"<< /Type /Font /Subtype /Type1 /BaseFont /Courier /Encoding {font or '/WinAnsiEncoding'} {meaning} >>",
        f"<< {info} >>",
        f"<< /First {first_bookmark} 0 R >>" if bookmarks else "<< >>",
    ]
    for page in pages:
        content = "\n".join(map(str, page))
        objects.append(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources << /Font << /F 3 0 R >> >> "
            f"/Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
    for number, (title, page) in enumerate(bookmarks, 1):
        following = f"/Next {first_bookmark + number} 0 R" if number < len(bookmarks) else ""
        objects.append(f"<< /Title ({title}) /Parent 5 0 R /Dest [{6 + 2 * page} 0 R /Fit] {following} >>")
    pairs = " ".join(f"<{code:02x}> <{ord(letter):04x}>" for code, letter in enumerate(letters, ord("a")))
    character_map = f"{len(letters)} beginbfchar {pairs} endbfchar"
    objects.append(f"<< /Length {len(character_map)} >>\nstream\n{character_map}\nendstream")
    data = bytearray(b"%PDF-1.4\n")
    table = ["0000000000 65535 f \n"]
    for number, body in enumerate(objects, 1):
        table.append(f"{len(data):010} 00000 n \n")
        data += f"{number} 0 obj\n{body}\nendobj\n".encode()
    ending = f"trailer\n<< /Size {len(table)} /Root 1 0 R /Info 4 0 R {trailer} >>\nstartxref\n{len(data)}\n%%EOF\n"
    return bytes(data) + f"xref\n0 {len(table)}\n{''.join(table)}{ending}".encode()
