"""Splitting, and what the model gets to read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mosstts import InputError
from mosstts.text.languages import expected_frames
from mosstts.text.split import paragraphs, sentences, split
from mosstts.text.spoken import Pronunciations, around_pauses, spoken

PIECES = [*"aB7 .,!?…。，\n\r\t\"'[]/—你好เก่ा\u200d😀\u0301", "Dr. ", "\n\n", "[laugh]", " /hə loʊ/ "]
TEXTS = st.one_of(st.text(), st.lists(st.sampled_from(PIECES), max_size=150).map("".join))


@given(TEXTS, st.integers(1, 60))
def test_splitting_keeps_every_character_and_the_limit(text, limit):
    pieces = split(text, len, limit)
    assert "".join(pieces) == "".join(sentences(text)) == "".join(paragraphs(text)) == text
    assert all(len(piece) <= limit for piece in pieces)


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Li paid $3.50 at 10:30. ", "J. R. Smith left, e.g. by car. ", "So did I. ", "Why?"],
        ['"Stop!" she said. ', '"Now." ', "Well... maybe."],
        ["你好。", "“真的吗？”", "是的！"],
        ["नमस्ते। ", "आप कैसे हैं?"],
        ["هل أنت بخير؟ ", "نعم."],
        ["Say /ˈhɛ. loʊ/ at example.com. ", "one more."],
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
    ],
)
def test_the_meaning_stays(text, as_dialogue):
    assert spoken(text, Pronunciations(), as_dialogue) == text


def test_tidying():
    assert spoken("# **Don’t**\n[go](https://a.b)!!!\u200b", Pronunciations()) == "Don't go!"
    assert spoken("“Haha”: 他说：好", Pronunciations(), as_dialogue=True) == "[laugh], 他说，好"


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
