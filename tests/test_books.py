"""EPUB, HTML, Word and Markdown as people have them: what is spoken, in which chapters, and what is left out."""

import re
from pathlib import Path

import docx
import pytest
from support.books import epub_files, paragraph, run, word_files, write_zip
from support.fuzzing import damaged_text, fuzz

from mosstts import InputError
from mosstts.cli import main
from mosstts.documents import elements, markdown
from mosstts.documents.files import read_document

SAMPLES = Path(__file__).parent / "data" / "books"
PROSE = "The ferry left the quay at seven, and nobody on board could see the island. " * 4
STORY = f"<p>{PROSE}</p>" * 20


@pytest.fixture
def read(tmp_path):
    """Reads a file of that name, made from a text, from bytes or from an archive's files."""

    def read(name, content):
        path = tmp_path / name
        if isinstance(content, dict):
            write_zip(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_document(path)

    return read


def titles(document):
    return [chapter.title for chapter in document.chapters]


def spoken(document):
    return document.text.replace("\n\n", " / ")


@pytest.mark.parametrize(
    ("name", "text", "left_out"),
    [
        ("year.md", "1984. That was the year of the storm.", []),
        ("initial-picture.epub", "The ferry was late.", []),
        ("linked-numbers.epub", "The fares are in table (4), and the route is in Fig.5. / Fares / Route", []),
        ("svg-page.epub", "The ferry left. / A gull followed it. / Then it rained.", []),
        ("chinese-bold.md", "他说“开船了”然后走了。", []),
        ("front-matter.md", "The ferry is late.", ["front matter: --- title: Fog # not ready yet draft: true ---"]),
        ("saved-page.html", "The ferry is late.", []),
        ("fraction.epub", "We had sailed three quarters of the way.", []),
        ("scene-break.md", "The ferry left. / * * * / Morning came.", []),
        (
            "chapter-notes.epub",
            "The ferry sank. It was raised in spring.",
            ["note mark: 1", "note: 1. Harbour log, second volume."],
        ),
        ("letter-marks.epub", "The ferry ran on until the storm.", ["note mark: a"]),
        ("page-numbers.epub", "The ferry left. / Then it rained.", ["page number: 12", "hidden text: Proof copy"]),
        (
            "long-footnote.md",
            "The ferry sank. / It was raised in spring.",
            ["note mark: 1", "note: Harbour log, second volume. The first volume is lost."],
        ),
    ],
)
def test_what_a_sample_speaks_and_leaves_out(name, text, left_out):
    document = read_document(SAMPLES / name)
    assert (spoken(document), document.left_out_lines()) == (text, left_out)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("toc-anchors.epub", ["Fog", "Rain", "Sun"]),
        ("chapter-in-two-files.epub", ["Fog", "Rain"]),
        ("nav-titles.epub", ["Fog", "Rain"]),
    ],
)
def test_the_chapters_of_a_sample(name, expected):
    document = read_document(SAMPLES / name)
    assert (titles(document), document.title, document.author) == (expected, "The Winter Ferry", "A. Writer")


def test_the_command_counts_or_lists_what_is_left_out(capsys):
    command = ["book", str(SAMPLES / "page-numbers.epub"), "--list"]
    assert main(command) == 0
    assert "Left out: page number (1), hidden text (1). Characters in all: 12." in capsys.readouterr().err
    assert main([*command, "--left-out"]) == 0
    assert capsys.readouterr().out.splitlines()[:2] == ["page number: 12", "hidden text: Proof copy"]


@pytest.mark.parametrize("version", [2, 3])
def test_parts_are_opened_and_a_chapters_sections_are_not(read, version):
    pages = {
        "part": "<h1>Part One</h1>",
        "a": "<h2>Fog</h2><p>One.</p><h3 id='s'>Later</h3><p>Two.</p><h2>Rain</h2><a id='b'/><p>Three.</p>",
        "more": "<p>Four.</p>",
        "end": "<h2>Epilogue</h2><p>Five.</p>",
    }
    contents = [("Part One", "part", ("Fog & Mist", "A#gone", ("Later", "a#s")), ("Rain", "a#b"), ("Lost", "x"))]
    document = read("a.epub", epub_files(pages, contents, version))
    assert [(chapter.title, chapter.text.split("\n\n")) for chapter in document.chapters] == [
        ("Fog & Mist", ["Part One", "Fog", "One.", "Later", "Two."]),
        ("Rain", ["Rain", "Three.", "Four."]),
        ("Epilogue", ["Epilogue", "Five."]),
    ]


def test_contents_that_are_set_as_headings_and_a_chapters_title_page(read):
    pages = {
        "list": "<h4><a href='a'>The fog</a></h4><h4><a href='b'>The rain</a></h4>",
        "leaf": "<h1>Chapter 1</h1><p>Fog</p>",
        "a": "<h1>Chapter 1: Fog</h1><p>One.</p>",
        "b": "<h1>Chapter 2</h1><p>Two.</p>",
    }
    contents = [("Contents", "list"), ("Chapter 1", "leaf"), ("Chapter 1: Fog", "a"), ("Chapter 2", "b")]
    document = read("a.epub", epub_files(pages, contents))
    assert titles(document) == ["Chapter 1: Fog", "Chapter 2"] and document.text.startswith("Chapter 1\n\nFog")


def test_a_pages_title_is_without_the_name_of_its_site(read):
    assert read("a.html", "<title>Fog | Harbour News</title><h1>Fog</h1><p>One.</p>").title == "Fog"


def test_a_plan_lists_what_the_file_leaves_out(capsys):
    assert main(["say", "--file", str(SAMPLES / "page-numbers.epub"), "--model", "demo", "--plan"]) == 0
    assert "Left out, hidden text: Proof copy" in capsys.readouterr().out


def test_a_broken_table_of_contents_costs_only_the_titles(read):
    files = epub_files({"a": "<h1>Fog</h1><p>One.</p>", "b": "<p>Two.</p>"}, version=2) | {"OPS/toc.ncx": "<ncx>"}
    document = read("a.epub", files)
    assert titles(document) == ["Fog", "Two."] and "toc.ncx is broken" in document.warnings[0]


def test_front_and_back_matter_is_told_by_its_name_and_its_text_together(read):
    pages = {
        "title": "<p>The Ferry</p><p>A. Writer</p>",
        "legal": "<p>Copyright © 2001 A. Writer</p><p>All rights reserved.</p><p>ISBN 0-00-000000-0</p>",
        "also": "<h1>Also by A. Writer</h1><p>The Quay</p>",
        "for": "<p>For Ann.</p>",
        "cover": f"<h1>Cover</h1>{STORY}",
        "notes": f"<h1>Notes</h1>{STORY}",
        "index": "<h1>Index</h1><h2>F</h2><p>ferry, 1</p><h2>Q</h2><p>quay, 2</p>",
        "end": "<section epub:type='colophon'><p>Set in Caslon.</p></section>",
    }
    guide = '<reference type="title-page" href="title"/><reference type="toc" href="notes"/>'
    document = read("a.epub", epub_files(pages, [("Cover", "cover"), ("Notes", "notes")], package=guide))
    assert titles(document) == ["For Ann.", "Cover", "Notes"]
    assert document.text.endswith("island.") and document.text.count("nobody") == 160
    assert "front matter (7), back matter (6)" in document.left_out_summary()


def test_much_that_is_left_out_is_warned_of(read):
    document = read("a.epub", epub_files({"a": f"<div epub:type='titlepage'>{STORY}</div>", "b": "<p>End.</p>"}))
    assert document.warnings == ("More of a.epub is left out than is read. If that is wrong, save its text as TXT.",)
    with pytest.raises(InputError, match=r"no text to speak. Left out: hidden text \(1\)"):
        read("a.html", "<p hidden>Proof</p>")


def test_the_cover_the_authors_and_the_style_sheets_of_an_epub(read):
    package = (
        '<title>The\x9b Ferry&nbsp;&amp; I</title><creator>Ann</creator><creator role="trl">Bob</creator>'
        '<creator>Cy</creator><meta name="cover" content="c"/>'
    )
    body = '<link rel="stylesheet" href="s.css"/><p>One<span class="n">310</span>.</p><p class="x">Proof</p>'
    files = epub_files({"a": body}, package=package, items='<item id="c" href="c.png" media-type="image/png"/>')
    document = read("a.epub", files | {"OPS/c.png": b"PNG", "OPS/s.css": ".n {float: right} p.x {display: none}"})
    assert (document.title, document.author, document.cover) == ("The Ferry & I", "Ann, Cy", (b"PNG", "image/png"))
    assert document.text == "One."


def test_a_page_is_read_once_and_by_its_fallback_or_else_named(read):
    items = '<item id="p" href="p.png" media-type="image/png" fallback="f"/><item id="f" href="f"/>'
    files = epub_files({"a": "<p>One.</p>", "scan": "<img src='x.png'/>"}, items=items) | {"OPS/f": "<p>Two.</p>"}
    files["OPS/book.opf"] = files["OPS/book.opf"].replace(
        "</spine>", '<itemref idref="p"/><itemref idref="a"/></spine>'
    )
    document = read("a.epub", files)
    assert spoken(document) == "One. / Two." and document.warnings[0].endswith("which are not read: ops/scan")


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>One.</p><hr/><p>Two.</p><p>❦</p><p>Three.</p><hr/>", "One. / * * * / Two. / * * * / Three."),
        ("<ol start='3' type='I'><li>Fog<li>Rain</ol><ul><li>Sun</ul>", "III. Fog / IV. Rain / Sun"),
        ("<table><tr><td>Ann<td><td><p>3</p><tr><td>Bob<td>4<td></table>", "Ann, 3 / Bob, 4"),
        ("<p>5 m<sup>2</sup>, the 1<sup>st</sup> log<sup>3</sup>.</p>", "5 m², the 1st log."),
        ("<p><math alttext='\\frac34'><mfrac><mn>3</mn><mn>4</mn></mfrac></math> full</p>", "3/4 full"),
        ("<p><ruby>港<rp>(</rp><rt>みなと</rt><rp>)</rp></ruby>へ</p>", "港へ"),
        ("<script src='a.js'/><style/><p>If a <![ b, <![CDATA[c < d]]>.</p>", "If a <![ b, c < d."),
        ("<?xml version='1.0' encoding='punycode'?><p>Café</p></html><p>After</p>", "Café / After"),
        ("<p>A&#" + "9" * 5000 + ";</p>", "A\ufffd"),
        ("<p>Word" * 20_000, " / ".join(["Word"] * 20_000)),
        ("<div>Word " * 300, " / ".join(["Word"] * 300)),
        ("<h2>Contents</h2><p><a href='#a'>Fog</a></p><h2 id='a'>Fog</h2><p>One.</p>", "Fog / One."),
        (
            "<div>Menu</div><h1>Fog</h1><main><p>The ferry left.</p></main><script></script><p>Sign in</p>",
            "Fog / The ferry left.",
        ),
        ("<script></script><p>The ferry left.</p><div id='comments'>First!</div>", "The ferry left."),
        (
            f"<script></script><div><h1>Fog</h1><p>By Ann</p></div><div>{STORY}</div><aside><p>Buy it.</p></aside>",
            " / ".join(["Fog", *[PROSE.strip()] * 20]),
        ),
        (f"<script></script><p>{PROSE}</p><div>{STORY}</div>", " / ".join([PROSE.strip()] * 21)),
        ("<p class='copyright'>By Ann, 2001</p><p>The ferry left.</p>", "The ferry left."),
        ("<p>The ferry left.</p><div class='sidebar'>A tip.</div>", "The ferry left. / A tip."),
    ],
    ids=lambda value: value[:30],
)
def test_html_is_spoken_as_a_browser_shows_it(read, html, text):
    assert spoken(read("a.html", html)) == text


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("ISO-8859-1", "cp1252", "“Café”"),
        ("gb2312", "gb18030", "镕"),
        ("windows-1251", "utf-8", "Да"),
        ("", "utf-16", "é"),
    ],
)
def test_a_page_in_the_encoding_that_it_declares_or_really_has(read, label, codec, text):
    assert read("a.htm", f'<meta charset="{label}"><p>{text}</p>'.encode(codec)).text == text


def test_gutenbergs_licence_and_credits_are_left_out(read):
    page = (
        "<pre>Title: The Ferry\n\nAuthor: Ann\n\n*** START OF THIS PROJECT GUTENBERG EBOOK THE FERRY ***\n\n"
        "Produced by Bob</pre><h2>Fog</h2><p>One.<span class='pagenum'>[Pg 2]</span></p><h2>Rain</h2><p>Two.</p>"
        "<pre>End of Project Gutenberg's The Ferry\n\nYou may copy it.</pre>"
    )
    document = read("a.html", page)
    assert (document.title, document.author, spoken(document)) == ("The Ferry", "Ann", "Fog / One. / Rain / Two.")


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("1984. Storm.\n\n1990. Calm.", "1984. Storm. / 1990. Calm."),
        pytest.param("[^" * 5000, "[^" * 5000, id="marks that are never closed"),
        ("1. Fog\n1. Rain", "1. Fog / 2. Rain"),
        ("He <laughs> at the <title> tag, <b>twice</b>.", "He <laughs> at the <title> tag, twice."),
        ("<Tip kind='a'>\n\nHe <laughs>.\n\n</Tip>", "He <laughs>."),
        ("Match `[^a-z]` [pause 1s] now.", "Match [^a-z] [pause 1s] now."),
        ("# Fog {#fog}\n\n- [x] See [[Rain|the rain]]", "Fog / See the rain"),
        ("+++\ntitle = 'Fog'\n+++\nOne.", "One."),
        ("---\n\nOne.\n\n---\n\nTwo.", "One. / * * * / Two."),
        ("- [Fog](#a)\n- [Rain](#b)\n- [Sun](#c)\n\nOne.", "One."),
        ("- [Fog](a.md)\n- [Rain](http://b)\n- [Sun](http://c)", "Fog / Rain / Sun"),
    ],
)
def test_markdown_keeps_its_words_and_loses_its_marks(read, source, text):
    assert spoken(read("b.md", source)) == text


def test_a_word_file_is_cut_at_its_headings(tmp_path):
    word = docx.Document()
    word.core_properties.author = "Ann"
    word.sections[0].header.paragraphs[0].text = "Draft 3"
    word.add_heading("The Ferry", 0)
    for title in ("Fog", "Rain"):
        word.add_heading(title, 1)
        word.add_heading("Morning", 2)
        word.add_paragraph("Wait", "List Number")
    for cell, text in zip(word.add_table(1, 2).rows[0].cells, ("Fare", "3"), strict=True):
        cell.text = text
    word.save(tmp_path / "a.docx")
    document = read_document(tmp_path / "a.docx")
    assert (document.title, document.author, titles(document)) == ("The Ferry", "Ann", ["Fog", "Rain"])
    assert spoken(document) == "The Ferry / Fog / Morning / 1. Wait / Rain / Morning / 2. Wait / Fare, 3"
    assert document.left_out_lines() == ["running head: Draft 3"]


def test_a_manuscript_without_styles_is_cut_at_its_typed_headings(read):
    lines = ("Chapter One", PROSE, "#", PROSE, "Chapter Two", PROSE)
    document = read("a.docx", word_files("".join(map(paragraph, lines))))
    assert titles(document) == ["Chapter One", "Chapter Two"] and "* * *" in document.text


def test_prose_in_the_style_of_a_table_of_contents_is_read(read):
    assert read("a.docx", word_files(paragraph("Fog 1", "Toc") + paragraph("We left.", "Toc"))).text == "We left."


def test_a_heading_gets_its_number_and_its_level_from_inherited_styles(read):
    style = '<w:style w:styleId="Mine"><w:basedOn w:val="H1"/><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr>'
    style += "</w:pPr></w:style>"
    numbering = (
        '<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:numFmt w:val="upperRoman"/>'
        '<w:lvlText w:val="Stave %1:"/></w:lvl></w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    )
    body = "".join(paragraph(title, "Mine") + paragraph("Text.") for title in ("Fog", "Rain"))
    assert titles(read("a.docx", word_files(body, style, numbering=numbering))) == ["Stave I: Fog", "Stave II: Rain"]


WORD_BOX = f"<w:txbxContent>{paragraph('Boxed.')}</w:txbxContent>"
WORD_BODY = (
    paragraph("Fog 1", "Toc")
    + paragraph("T", properties='<w:framePr w:dropCap="drop"/>')
    + paragraph(
        run("he ferry ")
        + "<w:del><w:r><w:delText>sank</w:delText></w:r></w:del>"
        + f"<w:ins>{run('left')}</w:ins><w:moveFrom>{run('moved')}</w:moveFrom>"
        + run("Proof", "<w:vanish/>")
        + "<w:r><w:instrText>PAGE</w:instrText></w:r>"
        + f"<w:sdt><w:sdtContent><w:hyperlink>{run(' at seven.')}</w:hyperlink></w:sdtContent></w:sdt>"
        + f"<w:r><mc:AlternateContent><mc:Choice>{WORD_BOX}</mc:Choice><mc:Fallback>{WORD_BOX}</mc:Fallback>"
        + "</mc:AlternateContent></w:r>"
    )
)
WORD_FILES = word_files(WORD_BODY, footnotes=f"<w:footnote>{paragraph('Harbour log.')}</w:footnote>")


@pytest.mark.parametrize("is_strict", [False, True])
def test_a_word_file_is_read_with_its_changes_accepted(read, is_strict):
    usual = "schemas.openxmlformats.org/wordprocessingml/2006/main"
    namespace = "purl.oclc.org/ooxml/wordprocessingml/main" if is_strict else usual
    document = read("a.docx", {name: xml.replace(usual, namespace) for name, xml in WORD_FILES.items()})
    assert (document.title, spoken(document)) == ("a", "The ferry left at seven. / Boxed.")
    assert document.left_out_lines() == [
        "note: Harbour log.",
        "table of contents: Fog 1",
        "deleted text: sank",
        "hidden text: Proof",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.docx", b"\xd0\xcf\x11\xe0" + bytes(600), "has a password, or is in Word's old format"),
        ("a.docx", b"PK\x03\x04", "damaged or incomplete"),
        ("a.docx", epub_files({"a": "One."}), "not a whole Word file"),
        ("a.epub", WORD_FILES, "lacks META-INF/container.xml"),
        ("a.html", "<div>" * 6000, "more than 5,000 tags open"),
        ("a.md", ">" * 100 + " Deep.", "too deeply"),
        ("a.md", "|a" * 200 + "\n" + "|-" * 200 + "\n" + "|x\n" * 200 + "\nEnd.", "mostly empty cells"),
        ("a.md", "*a* " * 600_000, "1,000,000 marks"),
        ("a.md", "Word " * 50_000, "a paragraph of more than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_the_limits_on_tags_and_on_markdown(read, monkeypatch):
    monkeypatch.setattr(elements, "MAX_TAGS", 50)
    monkeypatch.setattr(markdown, "MAX_CHARACTERS", 50)
    for name, content in {"a.html": "<br>" * 51, "a.docx": WORD_FILES, "a.md": "a" * 51}.items():
        with pytest.raises(InputError, match="more than 50 "):
            read(name, content)


FUZZED_HTML = (
    "<style>.a{display:none}</style>"
    "<h1 id='h'>Chapter 1</h1><p>One<a id='r' href='#n'><sup>1</sup></a> (<a href='#h'>"
    "2</a>)<img alt='T'></p><ol start='2'><li value='3'>x</ol><table><tr><td>a<td>b</table>"
    "<math><mfrac><mn>1</mn></mfrac>"
    "</math><pre>a\n\nb</pre><h1>Index</h1><p id='n'><a href='#r'>1</a>. Log</p><svg><text>c</text></svg>"
)
FUZZED = {
    "a.html": {"": FUZZED_HTML},
    "site.html": {
        "": f"<script></script><h1>Fog</h1><main><div><p>{PROSE}</p><p>{PROSE}</p></div>{FUZZED_HTML}</main>"
    },
    "a.md": {
        "": "---\ntitle: a\n---\n# A\n\n1. b[^1] **c** <i>d</i>\n> e\n\n|a|b|\n|-|-|\n\n[^1]: f\n\n```\ng\n```\n[h]: i"
    },
    "a.epub": epub_files({"a": FUZZED_HTML, "b": "<p>Two.</p>"}, [("A", "a#h", ("B", "a#n")), ("C", "b")]),
    "b.epub": epub_files({"a": FUZZED_HTML, "b": "<p>Two.</p>"}, [("A", "a#h", ("B", "a#n")), ("C", "b")], version=2),
    "a.docx": WORD_FILES,
}
STRAY_PIECES = ("<![", "&#", "&#x110000;", "9" * 5000, "\0", "\x1b[2J", "<", ">", '"', "../", "%", "#", "-1", "²", "\n")


def mutated(text, chance):
    """Half of the changes put one name or value in place of another, so that XML often stays well-formed."""
    if chance.random() < 0.5:
        return damaged_text(text, STRAY_PIECES, chance)
    words = re.findall(r"(?<=[<:\"'>])\w+", text) or ["a"]
    other = chance.choice([*words, "", "-1", "9" * 5000])
    return re.sub(rf"\b{chance.choice(words)}\b", other, text)


@pytest.mark.parametrize("name", FUZZED)
def test_a_mutated_file_is_read_or_refused(read, name):
    titles_read = []

    def attempt(chance):
        files = dict(FUZZED[name])
        part = chance.choice(list(files))
        files[part] = mutated(files[part], chance)
        document = read(name, files.get("", files))
        assert "\x1b" not in "".join([*titles(document), *document.left_out_lines(), *document.warnings])
        titles_read.append(document.title)

    fuzz(name, 100, attempt)
    assert len(titles_read) > 20
