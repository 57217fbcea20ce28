"""Plain text as it is really typed, wrapped, copied and published, and what a model gets to read of it."""

import textwrap

import pytest
from support.buzzer import Buzzer, buzzing_voice
from support.prose import prose

import mosstts
from mosstts import InputError, Request
from mosstts.documents import plain
from mosstts.documents.files import read_document
from mosstts.engine import catalog
from mosstts.text.headings import read_heading

PARAGRAPHS = prose(30)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "book.txt").write_text(text, "utf-8")
        return read_document(tmp_path / "book.txt")

    return read


def takes(text):
    engine = Buzzer(catalog.TTS)
    mosstts.render(engine, Request(text=text, voices=(buzzing_voice(),)))
    return [request.text for request in engine.requests]


def titles(document):
    return [chapter.title for chapter in document.chapters]


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It would be dif-\nficult, and only a sugges-\ntion.", ["It would be difficult, and only a suggestion."]),
        ("It was dif\xad\nficult, and a sugges\ufffetion.", ["It was difficult, and a suggestion."]),
        ("A well-\nknown Anglo-\nSaxon of twenty-\none.", ["A well-known Anglo-Saxon of twenty-one."]),
        (
            "We walked slowly down to\nMarket Street, which is where\nI had left the van, and then\nAnn drove home.",
            ["We walked slowly down to Market Street, which is where I had left the van, and then Ann drove home."],
        ),
        (
            "Chapter 4: The Night the Ferry Did Not Come Back\nIt was raining when we reached the quay.",
            ["Chapter 4: The Night the Ferry Did Not Come Back", "It was raining when we reached the quay."],
        ),
        (
            "- a flask of hot tea for the long crossing over\n"
            "- two blankets from the cupboard under the stairs\n- a torch",
            [
                "a flask of hot tea for the long crossing over",
                "two blankets from the cupboard under the stairs",
                "a torch",
            ],
        ),
        (
            "Паром уходит в темноту\nИ гаснет лампа на корме\nА мы стоим на берегу\nИ ждём его к зиме.",
            ["Паром уходит в темноту", "И гаснет лампа на корме", "А мы стоим на берегу", "И ждём его к зиме."],
        ),
        (
            "여객선은 아침 일곱 시에 떠나고\n우리는 빵과 치즈와 따뜻한 차를\n챙겨서 항구로 갔다.",
            ["여객선은 아침 일곱 시에 떠나고 우리는 빵과 치즈와 따뜻한 차를 챙겨서 항구로 갔다."],
        ),
        ("It was _not_ the __last__ ferry, in snake_case.", ["It was not the last ferry, in snake_case."]),
        ("She _never_ came back--not once.", ["She never came back, not once."]),
        ("｜港町《みなとまち》の朝は早い。［＃「早い」に傍点］", ["港町の朝は早い。"]),
        ("他在读《红楼梦》。", ["他在读《红楼梦》。"]),
    ],
)
def test_what_reaches_the_model_typed_or_from_a_file(read, text, expected, is_file):
    assert takes(read(text).text if is_file else text) == expected


@pytest.mark.parametrize("width", [30, 72])
def test_wrapped_prose_comes_back_whole(read, width):
    document = read("\n\n".join(textwrap.fill(paragraph, width) for paragraph in PARAGRAPHS))
    assert document.text.replace(".\n\n", "|").replace(".\n", ". ") == "|".join(text[:-1] for text in PARAGRAPHS) + "."


def test_a_text_that_breaks_only_at_its_own_hyphens_keeps_them(read):
    compounds = ["florid-faced", "sea-green", "wind-blown", "snow-capped", "half-lit"]
    broken = [f"The man at the end of the pier was {word}.".replace("-", "-\n") for word in compounds]
    text = read("\n\n".join(prose(80) + broken)).text
    assert all(word in text for word in compounds)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Contents\n\nChapter 1. Fog\nChapter 2. Rain\n\n\n"
            "Chapter 1. Fog\n\nWe left.\n\nChapter 2. Rain\n\nWe got wet.",
            ["Chapter 1. Fog", "Chapter 2. Rain"],
        ),
        (
            "Chapter 1\n\nShe had read every page of it twice over, and had liked the last\n"
            "chapter best.\n\nChapter 2\n\nWet.",
            ["Chapter 1", "Chapter 2"],
        ),
        ("1. Fog\n\nWe left.\n\n1.1. Boats\n\nTwo.\n\n2. Rain\n\n2.1. Coats\n\nNone.", ["1. Fog", "2. Rain"]),
        ("ГЛАВА I\nТУМАН\nПаром ушёл.\n\nГЛАВА II\nДОЖДЬ\nМы промокли.", ["ГЛАВА I ТУМАН", "ГЛАВА II ДОЖДЬ"]),
        ("We took:\n\n1. Tea\n\n2. Bread\n\n3. Cheese\n\nThen we left.", ["book"]),
        ("The Harbour Gazette\n\nVol. 85, No. 152\n\nThe ferry is late.", ["book"]),
    ],
)
def test_chapters(read, text, expected):
    assert titles(read(text)) == expected


@pytest.mark.parametrize(
    "headings",
    [
        ["Prologue", "Chapter Twenty One", "Chapter Twenty Two", "Epilogue"],
        ["Глава 1 Туман", "Rozdział 2", "제3장", "Viertes Kapitel", "第一卷 第五章 雨"],
        ["ADVENTURE I. THE FOG", "ADVENTURE II. THE RAIN", "III. THE ADVENTURE OF THE SUN"],
        ["I", "II", "III"],
        ["FIRST ACT", "SECOND ACT"],
    ],
)
def test_each_heading_opens_a_chapter(read, headings):
    assert titles(read("".join(f"{heading}\n\nThe ferry left.\n\n" for heading in headings))) == headings


@pytest.mark.parametrize(
    "lines",
    [
        "1. Check the ropes at dawn.\n\n2. Count all who board.",
        "11 Harbour Code, Fares\n\n28 Harbour Code, Cargo",
        "1. Tea\n\n2. Bread",
    ],
)
def test_a_list_that_comes_again_is_no_table_of_contents(read, lines):
    text = f"{lines}\n\n{PARAGRAPHS[0]}\n\n{lines}\n\n{PARAGRAPHS[1]}"
    assert read(text).text == text


def test_a_series_of_its_own_may_open_a_book(read):
    headings = ["Letter 1", "Letter 2", "Chapter 1", "Chapter 2"]
    assert titles(read("".join(f"{line}\n\n{' '.join(PARAGRAPHS[:5])}\n\n" for line in headings))) == headings


def test_a_chapter_is_known_in_each_of_the_models_languages():
    headings = (
        "第三章|第三回|Chapter 3|الفصل الثالث|Kapitola 3|Kapitel 3|Hoofdstuk 3|Luku 3|Chapitre trois|3. Kapitel|"
        "Κεφάλαιο 3|פרק ג|अध्याय ३|3. fejezet|Capitolo terzo|第３話|제3장|Поглавје 3|Bab 3|فصل ۳|"
        "Rozdział III|Capítulo 3|"
        "Capitolul 3|Глава третья|Sura ya Tatu|Kabanata 3|บทที่ ๓|Üçüncü Bölüm|Chương 3"
    )
    ranks = {line: (heading := read_heading(line)) and heading.rank.value for line in headings.split("|")}
    assert ranks == dict.fromkeys(ranks, "chapter")


def test_rows_of_numbers_and_captions_are_no_table_of_contents(read):
    text = "Figure 1\n\nFigure 2\n\n0 1\n\n0 2\n\nThe tide rose.\n\nFigure 1\n\nFigure 2\n\n0 1\n\n0 2"
    assert read(text).text == text


def test_a_book_from_project_gutenberg(read):
    document = read(
        "Title: The Ferry\n\nAuthor: Ann Hale\n\n*** START OF THE PROJECT GUTENBERG EBOOK THE FERRY ***\n\n"
        "Produced by volunteers\n\n\nPrologue\n\nIt began at sea.[1]\n\n[Footnote 1: Or near it.\n\nNobody knows.]\n\n"
        "Chapter Twenty One\n\n[Illustration: A boat]\n\nShe _never_ came back--not once.\n\nEpilogue\n\nThe end.\n\n"
        "*** END OF THE PROJECT GUTENBERG EBOOK THE FERRY ***\n\nLicence words follow here.\n"
    )
    assert (document.title, document.author) == ("The Ferry", "Ann Hale")
    assert [chapter.text for chapter in document.chapters] == [
        "Prologue\n\nIt began at sea.",
        "Chapter Twenty One\n\nShe never came back, not once.",
        "Epilogue\n\nThe end.",
    ]
    assert [block.kind.value for block in document.left_out] == ["licence", "licence", "note mark", "note", "picture"]


def test_a_book_from_aozora_bunko(read):
    rule = "-" * 55
    document = read(
        f"渡し船\n港太郎\n\n{rule}\n【テキスト中に現れる記号について】\n\n《》：ルビ\n{rule}\n\n"
        "［＃５字下げ］霧［＃「霧」は中見出し］\n　｜港町《みなとまち》の朝は早い。\n"
        "［＃５字下げ］雨［＃「雨」は中見出し］\n　しみ／″＼と降る。\n\n底本：「港の本」\n入力：某\n"
    )
    assert (document.title, document.author) == ("渡し船", "港太郎")
    assert [chapter.text for chapter in document.chapters[1:]] == ["霧\n\n港町の朝は早い。", "雨\n\nしみじみと降る。"]


@pytest.mark.parametrize(
    "page",
    [
        "THE FERRY\n\n{lines}\n\n{number}\n\n\f",
        "{lines}\n{number}\nThe Ferry\n",
        "{lines}\n\n- {number} -\n\n",
        "{lines}\nPage {number} of 9\n",
    ],
)
def test_page_numbers_and_running_heads_go(read, page):
    text = " ".join(PARAGRAPHS)
    lines = textwrap.wrap(text, 60)
    pages = ["\n".join(lines[start : start + 20]) for start in range(0, len(lines), 20)]
    document = read("".join(page.format(lines=lines, number=number) for number, lines in enumerate(pages, 11)))
    assert document.text.split() == text.split()
    assert all(line.endswith(".") for line in document.text.split("\n") if line)
    assert f"page number ({len(pages)})" in document.left_out_summary()


def test_numbers_that_head_chapters_are_no_page_numbers(read):
    document = read("".join(f"{number}\n\n" + "\n\n".join(prose(3, number)) + "\n\n" for number in range(1, 6)))
    assert titles(document) == list("12345") and not document.left_out


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It was late. {1} We left.\n\n{1} By an hour.", "It was late. We left."),
        ("It was late.[1] We left[2] in the rain.[3]", "It was late. We left in the rain."),
        ("Add a[1] to a[2] and a[3].", "Add a[1] to a[2] and a[3]."),
        ("[1] Hello. [2] Hi.\n\n[2] Bye.", "[1] Hello. [2] Hi.\n\n[2] Bye."),
    ],
)
def test_notes_are_known_by_their_marks(read, text, expected):
    assert read(text).text == expected


def test_a_script_keeps_its_lines(read):
    script = "\nAnn: We are late, and the last ferry has gone without\nus.\n\n\nBob: I know\nAnn: Walk."
    assert read(script).text == script


def test_too_many_lines_are_refused(read, monkeypatch):
    monkeypatch.setattr(plain, "MAX_LINES", 10)
    with pytest.raises(InputError, match="more than 10 lines"):
        read("Hi.\n" * 11)


@pytest.mark.parametrize("is_at_end", [True, False])
def test_a_transcribers_notes_go_with_their_heading_only_at_the_end(read, is_at_end):
    notes = ["Transcriber's Notes:", "Page 4: teh is now the.", "Hyphens were kept."]
    parts = [*PARAGRAPHS, *notes] if is_at_end else [notes[0], *PARAGRAPHS]
    document = read("\n\n".join(["*** START OF THE PROJECT GUTENBERG EBOOK FOG ***", *parts]))
    assert document.text.split("\n\n") == PARAGRAPHS
    assert [block.text for block in document.left_out[1:]] == (notes if is_at_end else notes[:1])
