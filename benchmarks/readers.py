"""How the time of reading and tidying a file grows at ten times its size: `readers.py`, or `readers.py epub pdf`.

A ratio near 10 is linear, and one near 100 is quadratic. The inputs are long runs of whatever a reader searches for.
"""

import gc
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mosstts import InputError
from mosstts.documents.files import read_document
from mosstts.text import dialogue, normalizer, split, wrapping
from mosstts.text.pronunciations import Pronunciations
from mosstts.text.spoken import around_pauses, spoken

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.books import epub_files, paragraph, run, word_files, write_zip
from support.pdfs import Text, column, indented, pdf_bytes
from support.prose import prose

Content = str | bytes | dict[str, str]
Maker = Callable[[int], Content]

MIN_SECONDS = 0.02  # the size doubles until the small input takes this long
MAX_SIZE = 20_000
RUNS = (
    "_ ",
    "\n",
    "a",
    "1.",
    ".",
    "-",
    "!",
    " ",
    "%a",
    "。【",
    "。《",
    "[a](http://",
    "a_-@x-",
    "\u0301\u0323",
    "*a ",
    "a-\n",
)
GUTENBERG = "*** START OF THE PROJECT GUTENBERG EBOOK A ***\n"
NOTE = "<p>Fog<a id='r{n}' href='#n{n}'>{n}</a></p><p id='n{n}'><a href='#r{n}'>{n}</a> Log.</p>"


def repeated(unit: str, opening: str = "a ") -> Callable[[int], str]:
    """`{n}` in the unit counts upwards."""
    return lambda size: opening + "".join(unit.replace("{n}", str(n)) for n in range(size)) + " b"


def pdf_book(pages: int) -> bytes:
    lines = indented(prose(6 * pages))
    edges = ([Text("FOG", y=750), Text(str(page + 1), y=50)] for page in range(pages))
    content = [column(lines[20 * page :][:20]) + edge for page, edge in enumerate(edges)]
    return pdf_bytes(content, [(f"Fog {page}", page) for page in range(pages)])


def epub_book(pages: int) -> Content:
    bodies = {f"p{n}": f"<h1>Fog {n}</h1><p>The ferry left.</p>" for n in range(pages)}
    return epub_files(bodies, [(name, name) for name in bodies])


def epub_page(anchors: int) -> Content:
    body = repeated("<h1 id='h{n}'>Contents</h1><p>The ferry left.</p>")(anchors)
    return epub_files({"a": body}, [("Contents", f"a#h{n}") for n in range(anchors)], version=2)


TEXTS: dict[str, Maker] = {
    **{f"a run of {unit!a}": repeated(unit) for unit in RUNS},
    "an open pause": repeated(" ", "[pause"),
    "one long paragraph": lambda size: "\n".join(indented(prose(size))),
}
CASES: dict[str, dict[str, Maker]] = {
    "tidy": TEXTS,
    "txt": {
        **TEXTS,
        "only headings": repeated("Chapter {n}\n\n"),
        "contents": repeated("Contents\n\nA{n}\n\n"),
        "pages": repeated("Fog\na[1]\nPage {n}\n"),
        "open footnotes": repeated("[Footnote a\n\n", GUTENBERG),
        "open Aozora notes": repeated("※［＃｜a《", "［＃a］"),
    },
    "md": {
        **TEXTS,
        "like front matter": repeated("-Ann: Hello.\n", "---\n"),
        "notes": repeated("Fog[^{n}]\n\n[^{n}]: Log.\n\n"),
        "headings": repeated("# Fog {n}\n\n- [Fog](#a)\n\n"),
        "own tags": repeated("<T{n} a='b'>\n\n"),
    },
    "html": {
        "unclosed paragraphs": repeated("<p>Fog"),
        "unclosed bold": repeated("<b>Fog</i>"),
        "notes": repeated(NOTE),
        "marks in a paragraph": repeated("Fog<sup>1</sup>"),
        "cells": repeated("<td>a", "<table><tr>"),
        "rules and classes": repeated("<style>.a{n}{display:none}</style><p class='a{n}'>Fog</p>"),
        "a site": repeated("<div class='a{n}'><h1>Fog</h1><p>The ferry left.</p></div>", "<script></script>"),
    },
    "epub": {"pages": epub_book, "anchors": epub_page},
    "docx": {
        "paragraphs": lambda size: word_files((paragraph("Fog", "H1") + paragraph("The ferry left.")) * size),
        "runs": lambda size: word_files(paragraph(run("Fog ") * size)),
        "joined paragraphs": lambda size: word_files(paragraph("Fog", properties="<w:rPr><w:del/></w:rPr>") * size),
    },
    "pdf": {
        "pages": pdf_book,
        "lines": lambda size: pdf_bytes([column(["ab"] * size)]),
        "numbers in a line": lambda size: pdf_bytes([[Text("fog1 " * size), Text("1 Log.", y=80, size=8)]]),
    },
}


def tidy(text: str) -> None:
    """With a pronunciation for each ten characters, so that the list grows with the text."""
    said = Pronunciations("".join(f"ferry{n} = boat\n" for n in range(len(text) // 10)))
    normalizer.normalize(text)
    dialogue.normalize(dialogue.tidy_tags(text))
    for stretch, _ in around_pauses(text):
        for lines in wrapping.paragraphs(stretch):
            spoken(lines, said, as_dialogue=True)
            split.split(lines, len, 300)


def cpu_seconds(kind: str, content: Content, folder: Path) -> tuple[float, bool]:
    """The time, and whether the input was refused."""
    path = folder / f"a.{kind}"
    if isinstance(content, dict):
        write_zip(path, content)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    gc.collect()
    start = time.process_time()
    try:
        tidy(str(content)) if kind == "tidy" else read_document(path)
    except InputError:
        return time.process_time() - start, True
    return time.process_time() - start, False


def measure(kind: str, name: str, make: Maker, folder: Path) -> str:
    cpu_seconds(kind, make(1), folder)  # for the imports
    size = 10
    while (small := cpu_seconds(kind, make(size), folder)[0]) < MIN_SECONDS and 2 * size <= MAX_SIZE:
        size *= 2
    large, is_refused = cpu_seconds(kind, make(10 * size), folder)
    ratio = "refused" if is_refused else f"{large / small:.0f}"
    return f"| {kind} | {name} | {10 * size:,} | {large:.2f} | {ratio} |"


if __name__ == "__main__":
    print("| Reader | Input | Size | Time, s | Ratio to a tenth of the size |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for kind in sys.argv[1:] or CASES:
            for name, make in CASES[kind].items():
                print(measure(kind, name, make, Path(scratch)), flush=True)
