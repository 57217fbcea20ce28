"""Splitting, and what the model gets to read."""

import sys

import pytest
import sentencex
from hypothesis import given
from hypothesis import strategies as st

from mosstts import InputError
from mosstts.text.languages import expected_frames
from mosstts.text.split import WINDOW_CHARACTERS, sentences, split
from mosstts.text.spoken import Pronunciations, around_pauses, spoken
from mosstts.text.wrapping import paragraphs

PIECES = [
    *"aB7 .,!?…。，\n\r\t\"'[]/—你好เก่ा\u200d😀\u0301",
    "Dr. ",
    "\n\n",
    "“",
    " »",
    "\ud800",
    "[laugh]",
    " /hə loʊ/ ",
]
TEXTS = st.one_of(st.text(), st.lists(st.sampled_from(PIECES), max_size=150).map("".join))

SENTENCES = st.lists(
    st.sampled_from(
        [
            "The ferry left at 7.30, e.g. today. ",
            "Dr. Li waved! ",
            "Was it late? ",
            "“It rained. ",
            'We ran." ',
            "Say /ˈhɛ. loʊ/ to J. R. Smith [a. B] now. ",
            "天黑了。",
            "“走吧！”",
        ]
    ),
    min_size=1,
    max_size=30,
)


@given(TEXTS, st.integers(1, 60))
def test_splitting_keeps_every_character_and_the_limit(text, limit):
    pieces = split(text, len, limit)
    assert "".join(pieces) == "".join(sentences(text)) == "".join(paragraphs(text)) == text
    assert all(len(piece) <= limit for piece in pieces)


@given(SENTENCES, st.integers(1, 8))
def test_sentences_are_found_wherever_they_stand(written, repeats):
    """The repeats put them on the edges of the windows that sentencex reads."""
    assert sentences("".join(written * repeats)) == written * repeats


@given(SENTENCES, st.integers(45, 200))
def test_a_sentence_that_fits_is_never_cut(written, limit):
    pieces = split("".join(written), len, limit)
    assert [sentence for piece in pieces for sentence in sentences(piece)] == written


@given(st.integers(1, 60), st.integers(1, 12))
def test_equal_sentences_give_the_fewest_pieces_of_nearly_equal_size(count, per_piece):
    pieces = split("It rained. " * count, lambda text: text.count("."), per_piece)
    sizes = [piece.count(".") for piece in pieces]
    assert len(pieces) == -(-count // per_piece) and max(sizes) - min(sizes) <= 1


def test_sentencex_reads_a_long_text_in_bounded_windows(monkeypatch):
    """Its time is quadratic in the length of a text without spaces."""
    lengths = []
    segment = sentencex.segment
    monkeypatch.setattr(sentencex, "segment", lambda code, text: lengths.append(len(text)) or segment(code, text))
    assert sentences("你好。" * 5000) == ["你好。"] * 5000
    assert max(lengths) < 2 * WINDOW_CHARACTERS and sum(lengths) < 2 * 15000


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencex", None)
    monkeypatch.setitem(sys.modules, "ftfy", None)
    with pytest.raises(InputError, match="pip install sentencex"):
        sentences("Hi.")
    with pytest.raises(InputError, match="pip install ftfy"):
        spoken("Hi.", Pronunciations())


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Li paid $3.50 at 10:30. ", "J. R. Smith left, e.g. by car. ", "So did I. ", "Why?"],
        ['"Stop!" she said. ', '"Now." ', "Well... maybe."],
        ["你好。", "“真的吗？”", "是的！"],
        ["नमस्ते। ", "आप कैसे हैं?"],
        ["هل أنت بخير؟ ", "نعم."],
        ["Say /ˈhɛ. loʊ/ at example.com. ", "one more."],
        ["See p. 12 for boat No. 7 of Hale & Co. in the north. ", "It is on Example.Com now."],
        ["“It was late. ", "We left,” he said. ", "(It was dark. ", "Very dark.) ", "*Wait…* ", "'Go.' ", "Fine."],
        ["„Komm her.“ ", "Sie kam, z. B. mit der Fähre bzw. Bahn. ", "»Gut.« ", "Ja."],
        ["Sie kam am 3. Mai, z. B. mit der Fähre. ", "Wir waren 3. ", "Das reichte."],
        ["It was broad.... ", "I lodged there, ate, etc. ", "Then I left."],
        ["天黑了．", "走了３．５里．"],
        ["Leave that to me. ", "He is ill. ", "No. ", "Thank you."],
        ["« Viens ici. » ", "Elle est venue."],
        ["А. С. Пушкин жил в г. Москве. ", "Он писал."],
        ["他说：“走吧。", "天黑了。”", "我们就走了。"],
        ["「もう遅い。」", "雨だ！", "本当？"],
        ["สวัสดีครับ วันนี้อากาศดี"],
    ],
)
def test_sentences(expected):
    assert sentences("".join(expected)) == expected


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (30, ["One, two, three. ", "Four, five, six, seven."]),
        (22, ["It rained all day, ", "so we stayed at home."]),
        (12, ["Say ", "/hə loʊ ðɛr/"]),
        (4, ["天气很好", "我们出门"]),
        (3, ["ก่า", "เก่"]),
    ],
)
def test_the_best_boundary_wins(limit, expected):
    assert split("".join(expected), len, limit) == expected


def test_wrapped_lines_are_one_paragraph_and_a_heading_is_its_own():
    expected = [
        "Chapter One\n",
        "It was a long line that somebody wrapped near\nLondon, and then\nagain.\r\n\r\n",
        "Next.",
    ]
    assert paragraphs("".join(expected)) == expected
    assert len(paragraphs(("很" * 30 + "\n") * 3)) == 1 and len(paragraphs(("ก" * 60 + "\n") * 3)) == 3


def test_a_pinyin_syllable_takes_as_long_as_a_character():
    assert expected_frames("ni3 hao3 ma5") == pytest.approx(expected_frames("你好吗"))


@pytest.mark.parametrize("as_dialogue", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "It was -5 at 10:30 on 2026-03-04 and cost $3.50.",
        "ni3 hao3，世界。",
        "Say /həloʊ/ ... 2 * 3 * 4.",
        "- 5 is C# well-known",
        "A IRMÃ e a MAÇÃ…",
        "Â ÂM Ăn Đi",
        "CAFÉ… «OLÉ»",
        "Ｒ＆Ｄ，ｶﾀｶﾅ &amp;c ‘so",
    ],
)
def test_the_meaning_stays(text, as_dialogue):
    assert spoken(text, Pronunciations(), as_dialogue) == text


def test_tidying():
    assert spoken("# **Don’t**\n[go](https://a.b)!!!\u200b", Pronunciations()) == "Don't go!"
    assert spoken("“Haha”: 他说：好", Pronunciations(), as_dialogue=True) == "[laugh], 他说，好"


def test_damaged_text_is_repaired_and_quotes_stay():
    damaged = "It’s a “café”.".encode().decode("latin-1")
    assert spoken(damaged, Pronunciations()) == "It's a “café”."
    assert spoken("\x1b[1mﬁne\x00\vday\x85out", Pronunciations()) == "fine day out"


def test_pronunciations_match_whole_words_in_any_case_and_once():
    said = Pronunciations(
        "\ufeff# names\r\nSQL = sequel\r\n\r\nNew  York=noo york\nyork = x\n重庆＝chong2 qing4\nC++ = \\1 see"
    )
    assert said.apply("sql, MySQL, NEW YORK, 在重庆用C++") == "sequel, MySQL, noo york, 在chong2 qing4用\\1 see"
    with pytest.raises(InputError, match="pronunciations, line 2"):
        Pronunciations("a = b\nnothing here")


def test_pauses_as_people_type_them():
    marks = "a[pause 2s]b[ Pause 0,5 ]c【pause 300ms】d[pause]e"
    assert list(around_pauses(marks)) == [("a", 2), ("b", 0.5), ("c", 0.3), ("d", 1), ("e", None)]
    for mark in ("[pause -1s]", "[pause two]", "[pause 9999s]"):
        with pytest.raises(InputError, match="pause"):
            list(around_pauses(mark))
