"""Seeded fuzzing of the readers of plain text and PDF and of the text's rules.

`benchmarks/readers.py` measures how their work grows.
"""

import pytest
from support.fuzzing import ROUNDS_FACTOR, capped, damaged_bytes, fuzz
from support.pdfs import PICTURE, Text, column, indented, pdf_bytes
from support.prose import prose

from mosstts.documents.decoding import decode
from mosstts.documents.files import read_document
from mosstts.documents.markdown import read_markdown
from mosstts.documents.plain import read_plain
from mosstts.text import dialogue, normalizer, split, wrapping
from mosstts.text.pronunciations import Pronunciations
from mosstts.text.spoken import around_pauses, spoken

GUTENBERG = "*** START OF THE PROJECT GUTENBERG EBOOK A ***\n"
PIECES = [
    *"\n\n\n\n \t\f\x85\u2028\u3000\xad\ufffe\u0301-_*#.:=>[](){}|《》［］※²①٣İßI1a中",
    *["\n\n"] * 12,
    *("Chapter 1", "Chapter 2", "CHAPTER", "Part II", "Prologue", "Contents", "第一章", "제3장", "IV.", "* * *", "==="),
    *("12", "13", "14", "Page 2", "Page 3", "[1]", "{1}", "[Footnote 1:", "Ann: ", "[pause", "2s]", "--", "dif-\n"),
    *("［＃", "は大見出し］", "底本：", "※［＃1-99-99］", "※［＃U+D800］", "／″＼"),
    GUTENBERG,
    "*** END OF THE PROJECT GUTENBERG",
    "The ferry left the harbour late in the evening, and we",
    "It rained.",
]


def soup(chance):
    return "".join(chance.choices(chance.sample(PIECES, chance.choice([4, 12, 40])), k=chance.randint(1, 80)))


def count_letters(text):
    return len("".join(text.split()))


def tidy(text, pronunciations=""):
    said = Pronunciations(pronunciations)
    paragraphs = [paragraph for stretch, _ in around_pauses(text) for paragraph in wrapping.paragraphs(stretch)]
    pieces = [piece for paragraph in paragraphs for piece in split.split(paragraph, count_letters, 300)]
    return " ".join(filter(None, (spoken(piece, said, as_dialogue=True) for piece in pieces)))


def normalise(text):
    normalizer.normalize(text)
    dialogue.normalize(dialogue.tidy_tags(text))


def read(text):
    return read_plain(decode(text.encode(), "a.txt"), "a").text


def read_as_markdown(text):
    return read_markdown(text, "a.md", "a").text


def book(pages):
    lines = indented(prose(8 * pages))
    return [[*column(lines[20 * page :][:20]), Text("FOG", y=750), Text(str(page + 1), y=50)] for page in range(pages)]


def test_fuzzed_texts():
    def attempt(chance):
        text = soup(chance)
        assert "".join(wrapping.paragraphs(text)) == text
        read_plain(text, "a")
        normalise(text)
        tidy(text, chance.choice(["", f"{soup(chance)[:9]} = a", soup(chance)]))

    assert fuzz("texts", 400, attempt) < 400 * ROUNDS_FACTOR


def test_fuzzed_encodings():
    def attempt(chance):
        encoding = chance.choice(["utf-8", "utf-16", "utf-16-le", "cp932", "cp1251", "gb18030"])
        data = damaged_bytes(f"Паром {soup(chance)}".encode(encoding, "replace"), chance)
        read_plain(decode(data, "a.txt", chance.choice(["auto", encoding])), "a")

    fuzz("encodings", 100, attempt)


def test_fuzzed_pdfs(tmp_path):
    whole = pdf_bytes([*book(3), [PICTURE]], [("Fog", 0), ("Rain", 2)], "/Title (Fog)")

    def odd_text(chance):
        words = soup(chance)[: chance.choice([1, 3, 60])].encode("cp1252", "ignore").decode("cp1252")
        turn = chance.choice(["1 0 0 1"] * 6 + ["0 1 -1 0", "0 0 0 0", "-1 0 0 1", "99999999999 0 0 99999999999"])
        place = [chance.choice([0, 72, 90, 686, 700, 704, -(10**9)]) for _ in "xy"]
        return Text(words, *place, chance.choice([0, -10, 6, 10, 10, 10, 30, 10**9]), turn)

    def attempt(chance):
        pages = [[odd_text(chance) for _ in range(chance.randint(0, 12))] for _ in range(chance.randint(1, 4))]
        data = chance.choice([damaged_bytes(whole, chance), pdf_bytes(pages, [("", 0), ("1", len(pages) - 1)])])
        (tmp_path / "a.pdf").write_bytes(data)
        read_document(tmp_path / "a.pdf")

    assert fuzz("pdfs", 100, attempt) < 50 * ROUNDS_FACTOR


# Each is so long that work which grows with the square of its length would run into the cap.
@pytest.mark.parametrize(
    ("work", "text", "expected"),
    [
        pytest.param(tidy, "a [pause" + " " * 200_000, "a [pause", id="an open pause"),
        pytest.param(tidy, "_ " * 50_000 + "a", "a", id="underscores"),
        pytest.param(read, "a" + "\n" * 200_000 + "b", "a\n\nb", id="empty lines"),
        pytest.param(read_as_markdown, "---\n" + "-Ann: Hello.\n" * 40, "Hello.", id="like front matter"),
    ],
)
def test_a_long_run_ends_within_the_caps(work, text, expected):
    with capped():
        assert work(text).endswith(expected)


def test_many_pronunciations_on_many_paragraphs():
    entries = "".join(f"ferry{number} = boat{number}\n" for number in range(5000))
    with capped():
        assert tidy("The ferry4999 left.\n\n" * 500, entries).count("boat4999") == 500
