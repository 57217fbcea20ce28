"""PDFs: their paragraphs and chapters, what stands around their text, and those that cannot be read."""

import pytest
from support.pdfs import LEFT, PICTURE, TOP, Text, column, indented, pdf_bytes
from support.prose import prose

from mosstts import InputError
from mosstts.documents import pdf, pdf_file
from mosstts.documents.blocks import Block, Kind
from mosstts.documents.files import read_document
from mosstts.documents.pdf_file import Bookmark

PARAGRAPHS = prose(30)
LOCK = f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'0' * 64}> /U <{'0' * 64}> >>"


@pytest.fixture
def read(tmp_path):
    def read(pages, **parts):
        (tmp_path / "book.pdf").write_bytes(pdf_bytes(pages, **parts))
        return read_document(tmp_path / "book.pdf")

    return read


def set_in_pages(lines, rows=22, **layout):
    return [column(lines[start : start + rows], **layout) for start in range(0, len(lines), rows)]


@pytest.mark.parametrize(
    "edges",
    [
        lambda page: [Text("THE FERRY", 250, 750), Text(str(page + 1), 300, 50)],
        lambda page: [Text(f"{page + 41}  Ann Hale" if page % 2 else f"The Ferry  {page + 41}", y=750)],
        lambda page: [Text(f"Page {page + 1} of 9", y=50)],
        lambda page: [Text(["i", "ii", "iii", "iv", "v", "vi", "vii", "viii"][page], y=50)],
        lambda page: [Text("Chapter 1: Fog" if page else "Preface", y=750)],
        lambda page: [Text(str(page + 162), 20, 600, size=16)],
        lambda page: [Text("DRAFT", 200, 300, size=60, turn="0.7 0.7 -0.7 0.7")],
    ],
)
def test_what_stands_around_the_text_goes_and_paragraphs_cross_pages(read, edges):
    pages = set_in_pages(indented(PARAGRAPHS))
    document = read([page + edges(number) for number, page in enumerate(pages)])
    assert document.text.split("\n\n") == PARAGRAPHS
    assert len(document.left_out) == len(pages) * len(edges(0))
    assert {block.kind.value for block in document.left_out} <= {"running head", "page number"}


def test_a_manuscript_with_double_spacing(read):
    assert read(set_in_pages(indented(PARAGRAPHS), leading=26)).text.split("\n\n") == PARAGRAPHS


def test_two_columns_are_read_one_after_the_other(read):
    lines = indented(PARAGRAPHS[:6], 36)
    assert read([column(lines[:19]) + column(lines[19:], x=320)]).text.split("\n\n") == PARAGRAPHS[:6]


def test_headings_that_count_with_the_pages_are_no_running_heads(read):
    pages = [column([f"Chapter {number}", "", *indented(PARAGRAPHS[number : number + 1])]) for number in range(1, 8)]
    document = read(pages)
    assert [chapter.title for chapter in document.chapters] == [f"Chapter {number}" for number in range(1, 8)]
    assert not document.left_out


def test_hyphens_go_unless_the_word_has_one(read):
    first = [
        "The ferry-boat was late, and the crossing would be dif-",
        "ficult for all of us, who had waited for the ferry-",
    ]
    second = ["boat since dawn, and who had heard only a vague sugges-"]
    pages = [[*column(first + second), Text("1", y=50)], [*column(["tion of a timetable."]), Text("2", y=50)]]
    assert read(pages).text == (
        "The ferry-boat was late, and the crossing would be difficult for all of us, who had waited for the "
        "ferry-boat since dawn, and who had heard only a vague suggestion of a timetable."
    )


def test_verses_and_items_keep_their_lines(read):
    lines = ["The tide is out", "The lamps are lit on every boat", "And we go home", "", "• a flask", "• a torch"]
    assert read([column(lines)]).text == "\n".join(lines)


def test_a_footnote_and_its_mark_go_but_a_power_stays(read):
    page = [
        Text("The ferry ran on until the storm."),
        Text("1", LEFT + 33 * 6, TOP + 4, size=6),
        Text("Its deck of 90 m", y=TOP - 14),
        Text("2", LEFT + 16 * 6, TOP - 10, size=6),
        Text("was awash, and so was the cabin.", LEFT + 18 * 6, TOP - 14),
        Text("1 Harbour log.", y=80, size=8),
    ]
    document = read([page])
    expected = "The ferry ran on until the storm. Its deck of 90 m² was awash, and so was the cabin."
    assert document.text.split() == expected.split()
    assert document.left_out_lines() == ["note: 1 Harbour log.", "note mark: 1"]


def test_a_mark_in_the_fonts_own_raised_digits_goes_if_its_page_has_that_note(read):
    lines = column(["The ferry sank.1 It was raised² in spring,", "and got the name of Boat3 at 1.1 knots."])
    document = read([[*lines, Text("1Harbour log.", y=90, size=8), Text("²By a crane.", y=80, size=8)]])
    assert document.text == "The ferry sank. It was raised in spring, and got the name of Boat3 at 1.1 knots."
    assert document.left_out_lines()[:2] == ["note: 1Harbour log.", "note: 2By a crane."]


@pytest.mark.parametrize(
    ("initial", "rest", "word"),
    [("W", "hen", "When"), ("A", "boat", "A boat"), ("I", "t", "It"), ("“ W", "hen", "“When")],
)
def test_a_large_initial_joins_its_word_whenever_it_is_drawn(read, initial, rest, word):
    beside = column([f"{rest} came in at last, and all of us", "walked down to the quay to see it"], x=LEFT + 24)
    page = [Text(initial, y=TOP - 14, size=32), Text("Fog", y=740, size=18), *beside, Text("in the rain.", y=TOP - 28)]
    expected = f"Fog\n\n{word} came in at last, and all of us walked down to the quay to see it in the rain."
    assert read([page]).text == expected


def test_chapters_follow_the_bookmarks_and_else_the_large_type(read):
    fog = [Text("Fog", y=740, size=18), *column(indented(PARAGRAPHS[:2]))]
    rain = [*column(indented(PARAGRAPHS[2:3])), Text("Rain", y=500, size=18), *column(indented(PARAGRAPHS[3:4]), y=470)]
    texts = ["\n\n".join(["Fog", *PARAGRAPHS[:3]]), f"Rain\n\n{PARAGRAPHS[3]}"]
    marked = read([fog, rain], bookmarks=[("1 Fog", 0), ("2 Rain", 1)], info="/Title (The Ferry) /Author (Ann Hale)")
    assert [(chapter.title, chapter.text) for chapter in marked.chapters] == [("1 Fog", texts[0]), ("2 Rain", texts[1])]
    assert (marked.title, marked.author) == ("The Ferry", "Ann Hale")
    unmarked = read([fog, rain], info="/Title (Microsoft Word - draft 3)")
    assert [(chapter.title, chapter.text) for chapter in unmarked.chapters] == [("Fog", texts[0]), ("Rain", texts[1])]
    assert unmarked.title == "book"


@pytest.mark.parametrize("text_goes_right", [True, False])
def test_a_word_in_arabic_comes_in_reading_order(read, text_goes_right):
    letters = [Text(letter, LEFT + 12 - 6 * index) for index, letter in enumerate("abc")]
    assert read([letters[::-1] if text_goes_right else letters], letters="بحر").text.replace(" ", "") == "بحر"


def test_gutenbergs_licence_is_left_out(read):
    mark = "*** {} OF THIS PROJECT GUTENBERG EBOOK FOG ***"
    lines = ["Author: Ann", mark.format("START"), "The ferry left.", mark.format("END"), "You may copy it."]
    document = read([[Text(line, y=TOP - 50 * row) for row, line in enumerate(lines)]])
    assert (document.text, document.author) == ("The ferry left.", "Ann")


def test_a_bookmark_that_is_too_long_for_a_chapter_is_cut_at_those_under_it():
    blocks = [Block(Kind.PARAGRAPH, "Fog. " * 20_000)] * 3
    bookmarks = [Bookmark(0, "Out", 0), Bookmark(1, "Fog", 0), Bookmark(1, "Rain", 1), Bookmark(0, "Home", 2)]
    assert [section.title for section in pdf._at_bookmarks(blocks, [0, 1, 2, 3], bookmarks)] == ["Fog", "Rain", "Home"]


def test_a_page_that_is_a_picture_is_named(read):
    document = read([column(["The ferry left."]), [PICTURE], column(["Then it rained."])])
    assert document.text == "The ferry left.\n\nThen it rained."
    assert "only a picture, and are not read: 2." in document.warnings[0]


@pytest.mark.parametrize(
    ("pages", "parts", "message"),
    [
        ([[PICTURE]] * 3, {}, "book.pdf is a scan.*OCR"),
        ([[PICTURE, Text("Scanned with a phone", y=30)]] * 3, {}, "book.pdf is a scan.*OCR"),
        ([[]], {}, "book.pdf has no text"),
        ([[Text("abba baab")]], {"font": "<< /Differences [97 /uniE000 /uniE001] >>"}, "do not say which letters.*OCR"),
        (
            [[Text("Hi.")]],
            {"trailer": LOCK},
            "locked by a password",
        ),
    ],
)
def test_a_refusal_gives_its_reason(read, pages, parts, message):
    with pytest.raises(InputError, match=message):
        read(pages, **parts)


def test_a_file_that_is_no_pdf_or_is_missing(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read_document(tmp_path / "a.pdf")
    for data in (b"", b"<html>Please log in</html>"):
        (tmp_path / "a.pdf").write_bytes(data)
        with pytest.raises(InputError, match="is damaged, or is not a PDF"):
            read_document(tmp_path / "a.pdf")


@pytest.mark.parametrize("limit", ["MAX_PDF_BYTES", "MAX_PAGES", "MAX_CHARACTERS", "MAX_LINES"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(pdf_file, limit, 2)
    with pytest.raises(InputError, match=r"has more than .* Split it"):
        read(set_in_pages(indented(PARAGRAPHS)))


def test_small_heads_go_even_close_to_the_text_as_a_browser_prints_them(read):
    pages = set_in_pages(indented(PARAGRAPHS))
    head = Text("3/14/24, 9:05 AM   The Ferry", y=TOP + 15, size=7)
    feet = [Text(f"file:///ferry.html {n + 1}/{len(pages)}", y=TOP - 22 * 14, size=7) for n in range(len(pages))]
    document = read([[*page, head, foot] for page, foot in zip(pages, feet, strict=True)])
    assert document.text.split("\n\n") == PARAGRAPHS
    assert len(document.left_out) == 2 * len(pages)
