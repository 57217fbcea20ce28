"""Text files in the encodings that people have, Markdown and EPUB."""

import contextlib
import sys
import zipfile

import chardet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.documents import write_epub

from mosstts import InputError, read_text
from mosstts.documents import archive
from mosstts.documents.decoding import ENCODINGS, decode
from mosstts.documents.elements import parse_html
from mosstts.documents.files import read_chapters
from mosstts.documents.markup import read_paragraphs

PAGES = {
    "nav": "<h1>Guide</h1><p>Unread</p>",
    "two": "<h1>Two</h1><p>Second<br/>page, 5 m<sup>2</sup>.</p>",
    "toc": "<h1>Contents</h1><p><a href='a'>One</a></p><p><a href='b'>Two</a></p>",
    "cover": "<img src='cover.jpg'/>",
    "the one": "<h1>One</h1><p>It was<a epub:type='noteref' href='#n'>1</a> <i>caf&#233;</i>\n time.<sup>2</sup></p>"
    "<aside epub:type='footnote'><p>Unread</p></aside><p><ruby>漢<rt>kan</rt></ruby> end<a href='#n'>[3]</a></p>",
}
SPINE = ["cover", "nav", "toc", "the one", "two"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("Héllo “wörld”\n你好", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        *(("你好，世界。\n再见。", encoding) for encoding in ("utf-16", "gb18030")),
        ("I don’t know — “maybe”…", "cp1252"),
        ("It’s a café.", "cp1252"),
        ("Größe über alles, schöne Grüße", "cp1252"),
        ("Été à Noël, ça coûte 5 €", "cp1252"),
        ("Não há informação", "cp1252"),
        ("1\n00:00:01,000 --> 00:00:02,000\n我们用Python写程序。", "gb18030"),
        ("這是一個關於春天的故事，發生在很久以前。", "gb18030"),
        ("こんにちは、世界。\n今日は良い天気です。", "cp932"),
        ("こんにちは、世界。", "euc_jp"),
        ("這是一個關於春天的故事，發生在很久以前。", "cp950"),
        ("여객선은 아침 일곱 시에 떠납니다.", "euc_kr"),
        ("เรือออกเวลาเจ็ดโมงเช้า", "cp874"),
        ("Perché è così? Più tardi.", "cp1252"),
        ("It costs £5.", "cp1252"),
        ("Přívoz odjíždí v sedm hodin, ještě je čas.", "cp1250"),
        *(("Prom odpływa o siódmej, więc bądź wcześniej.", encoding) for encoding in ("cp1250", "iso8859-2")),
        *(("Привет, как дела у тебя сегодня?", encoding) for encoding in ("cp1251", "koi8-r", "utf-16-le", "utf-32")),
        ("Το πλοίο φεύγει στις επτά.", "cp1253"),
        ("Άργησε το πλοίο, και φεύγει στις επτά.", "iso8859-7"),
        ("Паром отходит в семь утра, не опаздывайте.", "cp866"),
        ("Přívoz odjíždí v sedm. Vzali jsme chléb, sýr a čaj, ještě horký.", "cp1250"),
        ("1\n00:00:01,000 --> 00:00:05,000\nVapur sabah yedide kalkıyor.\nDeniz çok soğuktu.", "cp1254"),
        ("1\n00:00:01,000 --> 00:00:05,000\nПаром отходит в семь утра.", "cp1251"),
        ("Пассажиры терпеливо дожидались отправления последнего парома.", "utf-16-le"),
        ("Vapur yedide kalkıyor, hava soğuktu.", "cp1254"),
        ("המעבורת יוצאת בשבע בבוקר.", "cp1255"),
        ("تغادر العبارة في الساعة السابعة.", "cp1256"),
        pytest.param("The ferry left at seven.\n" * 10_000 + "Café.", "utf-8", id="a late accent"),
    ],
)
def test_encodings(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding), "a.txt") == text


@given(
    st.text(st.characters(categories=("Lu", "Ll", "Nd", "Po", "Zs"), max_codepoint=0x24F)),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_comes_back_whole(text, encoding):
    assert decode(text.encode(encoding), "a.txt") == text


@given(st.binary())
def test_any_bytes_are_read_or_refused(data):
    with contextlib.suppress(InputError):
        assert "\0" not in decode(data, "a.txt")


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (("Größe über alles. " * 20).encode() + b"\xff ok", "auto", "a.txt is damaged, or too short"),
        ("你好，世界。再见。".encode("utf-16-le"), "auto", "a.txt is not a text file"),
        ("你好\n\n世界".encode()[:-1], "auto", "a.txt, line 3: this is not utf-8"),
        (b"Hi\n\xe9", "utf-8", "a.txt, line 2: this is not utf-8"),
        ("Hi\nCafé \0 au lait".encode(), "auto", "line 2 holds a zero byte"),
        (b"Hi", "klingon", "'klingon' is not known"),
        (b"<p>Hi</p>", "punycode", "punycode"),
    ],
)
def test_a_file_that_is_not_read_right_names_the_encoding_input(data, encoding, message):
    with pytest.raises(InputError, match=message) as refusal:
        decode(data, "a.txt", encoding)
    assert refusal.value.field == "encoding"


@pytest.mark.parametrize(
    ("text", "codec", "entry"),
    [("naïve", "cp1252", "windows-1252"), ("①", "cp932", "shift-jis"), ("你好", "utf-16-le", "utf-16")],
)
def test_a_chosen_encoding_needs_no_detection(text, codec, entry, monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert entry in ENCODINGS and decode(text.encode(codec), "a.txt", entry) == text
    with pytest.raises(InputError, match=r"pip install .chardet"):
        decode(b"Hi", "a.txt")


def test_an_old_chardet_is_named(monkeypatch):
    monkeypatch.setattr(chardet, "detect", lambda byte_str, should_rename_legacy=False: {})
    with pytest.raises(InputError, match="pip install --upgrade chardet"):
        decode(b"Hi", "a.txt")


def test_a_terminals_colours_are_no_part_of_a_file():
    assert decode(b"\x1b[1;31mquay\x1b[0m = key", "a.txt", "utf-8") == "quay = key"


def test_every_kind_of_line_end_is_one_line_feed():
    assert decode(b"a\r\nb\r\r\nc\r\rd\ne\x1a", "a.txt", "utf-8") == "a\nb\nc\n\nd\ne"


def test_a_rule_before_a_list_is_not_front_matter(tmp_path):
    """A pattern that backtracks would not come back from these 40 lines."""
    (tmp_path / "play.md").write_text("---\n" + "-Ann: Hello.\n" * 40)
    assert read_text(tmp_path / "play.md").count("Ann: Hello.") == 40


def test_markdown_is_read_without_its_marks(tmp_path):
    path = tmp_path / "notes.MD"
    path.write_text(
        "---\ntitle: x\n---\n# Book\n\n## One\n\nA **bold**[^1] [link](http://a.b) ![pic](p.png)\n"
        "and -5.\n\n```\ncode\n```\n\n"
        "## Two\n\n* a &amp; b\n* c\n\n[^1]: Unread\n"
    )
    assert [(c.title, c.text) for c in read_chapters(path)] == [
        ("Book", "Book"),
        ("One", "One\n\nA bold link\nand -5."),
        ("Two", "Two\n\na & b\n\nc"),
    ]


def test_chapters_of_a_plain_text(tmp_path):
    (path := tmp_path / "a.txt").write_text(
        "Preface.\n\nChapter 1: Rain\nWet.\n\nCHAPTER II\nChapter and verse.\n\n第三章 雪\n冷。", "utf-8"
    )
    assert [chapter.title for chapter in read_chapters(path)] == ["a", "Chapter 1: Rain", "CHAPTER II", "第三章 雪"]
    assert [chapter.number for chapter in read_chapters(path, " 3 - , 1")] == [1, 3, 4]
    with pytest.raises(InputError, match=r"chapters: '5' is not among 1-4.*2. Chapter 1: Rain"):
        read_chapters(path, "5")


def test_an_epub_is_read_in_spine_order_without_contents_and_notes(tmp_path):
    path = write_epub(tmp_path / "book.epub", PAGES, SPINE)
    assert read_text(path) == "One\n\nIt was café time.\n\n漢 end\n\nTwo\n\nSecond\npage, 5 m²."
    assert [chapter.title for chapter in read_chapters(path, "2")] == ["Two"]


def test_the_package_file_names_chapters_and_leaves_pages_out(tmp_path):
    items = "".join(f'<item id="{name}" href="{name}.html"/>' for name in ("story", "answers", "guide"))
    files = {
        "META-INF/container.xml": '<container><rootfile full-path="book.opf"/></container>',
        "book.opf": f'<package>{items}<item id="ncx" href="toc.ncx"/><reference type="toc" href="guide.html"/>'
        '<itemref idref="guide"/><itemref idref="story"/><itemref idref="answers" linear="no"/></package>',
        "toc.ncx": '<ncx><navPoint><navLabel><text>Fog</text></navLabel><content src="story.html#a"/></navPoint></ncx>',
        "Story.html": "<p>The ferry left.</p>",
        "answers.html": "<p>Unread</p>",
        "guide.html": "<p>Unread</p>",
    }
    with zipfile.ZipFile(tmp_path / "book.epub", "w") as book:
        for name, text in files.items():
            book.writestr(name, text)
    (chapter,) = read_chapters(tmp_path / "book.epub")
    assert (chapter.title, chapter.text) == ("Fog", "The ferry left.")


def test_chapters_within_one_file_and_text_that_only_looks_unread(tmp_path):
    body = "<h2>Chapter 1 The Boy</h2><pre>Verse</pre><h2>CHAPTER II.</h2><p class='pagebreak has-footnotes'>Kept</p>"
    chapters = read_chapters(write_epub(tmp_path / "book.epub", {"all": body}))
    assert [chapter.text for chapter in chapters] == ["Chapter 1 The Boy\n\nVerse", "CHAPTER II.\n\nKept"]


def test_an_epub_that_is_locked_or_too_large_is_refused(tmp_path, monkeypatch):
    locked = write_epub(tmp_path / "a.epub", PAGES, encryption='<e><CipherReference URI="OPS/text/two.xhtml"/></e>')
    with pytest.raises(InputError, match="DRM"):
        read_text(locked)
    monkeypatch.setattr(archive, "MAX_TEXT_BYTES", 2_000_000)
    with pytest.raises(InputError, match="unpacks to over 2 MB"):
        read_text(write_epub(tmp_path / "b.epub", {"one": "a " * 600_000, "two": "a " * 600_000}))


@given(st.data())
def test_a_damaged_epub_is_read_or_refused(tmp_path_factory, data):
    path = write_epub(tmp_path_factory.getbasetemp() / "damaged.epub", PAGES, SPINE)
    whole = path.read_bytes()
    place = data.draw(st.integers(0, len(whole)))
    path.write_bytes(whole[:place] + data.draw(st.binary(min_size=2, max_size=2)) + whole[place + 2 :])
    with contextlib.suppress(InputError):
        assert "Second\npage" in read_text(path)


@given(
    st.lists(
        st.sampled_from(
            ["<p>", "</p>", "<i>", "</i>", "<h2>", "</div>", "<br/>", "<b", ">", "word ", "&amp;", "<!-- x -->"]
        )
    )
)
def test_tag_soup_gives_tidy_paragraphs(pieces):
    found = [each for each in read_paragraphs(parse_html("".join(pieces), "a.html")) if each.text]
    assert all(line == " ".join(line.split()) != "" for paragraph in found for line in paragraph.text.split("\n"))
    if "<b" not in pieces:
        assert " ".join(paragraph.text for paragraph in found).count("word") == pieces.count("word ")


@pytest.mark.parametrize("padding", [b"\x1a", bytes(1000)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
def test_a_short_text_with_padding_at_its_end_is_still_text(encoding, padding):
    text = "Grüße aus Köln, und bis bald.\n"
    padding = padding if encoding == "utf-8" else padding.decode().encode("utf-16-le")
    assert decode(text.encode(encoding) + padding, "a.txt") == text


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.txt", r"{\rtf1\ansi Hello.\par}", "RTF"),
        ("a.fb2", '\ufeff<?xml version="1.0"?><FictionBook><p>Hello.</p></FictionBook>', "XML"),
        ("a.mhtml", "From: <Saved by Blink>\nMIME-Version: 1.0\nContent-Type: multipart/related;\n\nHi", "MHTML"),
        ("a.sbv", "0:00:01.000,0:00:03.000\nHello.", "SBV"),
    ],
)
def test_markup_that_has_no_reader_is_refused_under_any_name(tmp_path, name, text, kind):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(InputError, match=f"{name} holds {kind}.*cannot be read"):
        read_text(tmp_path / name)
    (tmp_path / name).write_text(f"It looks like this.\n\n{text}", "utf-8")
    assert read_text(tmp_path / name).startswith("It looks like this.")


@pytest.mark.parametrize("opening", ["<!DOCTYPE html>", "<html lang='en'>", "<?xml version='1.0'?>\n<html>"])
def test_a_web_page_is_known_under_another_suffix(tmp_path, opening):
    (tmp_path / "story.txt").write_text(f"{opening}<body><p>It was <b>late</b>.</p></body></html>", "utf-8")
    assert read_text(tmp_path / "story.txt") == "It was late."
